package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRelayKeyOfVersion1IsRead(t *testing.T) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	if err := os.CopyFS(filepath.Join(state, "towline"), os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	if key, err := savedRelayKey(); key != "relay_EXAMPLEEXAMPLEEXAMPLE23456" || err != nil {
		t.Errorf("got %q, %v", key, err)
	}
}
