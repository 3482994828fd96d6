//go:build linux

package ownercmd

import (
	"os"
	"slices"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/session"
)

func TestConsoleRecordOfVersionOne(t *testing.T) {
	s := session.Session{Root: t.TempDir(), Folder: "/project", Name: session.DefaultName}
	if err := os.CopyFS(s.Path("."), os.DirFS("testdata/console-v1")); err != nil {
		t.Fatal(err)
	}
	if record, err := loadPageRecord(s); err != nil || record.Address != "127.0.0.1:7777" || record.PID != 4242 {
		t.Errorf("read %+v, %v", record, err)
	}
}

func TestOnlyAClearAnswerDecides(t *testing.T) {
	for line, want := range map[string]daemon.Decision{
		"Y\n": {Allow: true}, " always \n": {Allow: true, Always: true}, "n\n": {}, "no, use make\n": {Reason: "use make"},
	} {
		if got, ok := parseAnswer(line); !ok || got != want {
			t.Errorf("%q gave %+v, %t", line, got, ok)
		}
	}
	for _, line := range []string{"\n", "yy\n", "a bit later\n", "yes but not in src\n"} {
		if _, ok := parseAnswer(line); ok {
			t.Errorf("%q was taken for an answer", line)
		}
	}
}

func TestWrapLeavesRoomForWideCharacters(t *testing.T) {
	if got := wrap("ab日本語c", 5); !slices.Equal(got, []string{"ab日", "本語c"}) {
		t.Errorf("got %q", got)
	}
}
