//go:build linux

package daemon_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
)

func TestOnlyASessionThatBeganWarnsOfAnUnfinishedSearch(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"f": ""})
	(&gitRig{rig: r}).owner("git init -q; save")
	r.Close()
	unfinished := func() (count int) {
		for _, event := range r.seen(daemon.EventWarning) {
			if strings.Contains(event.Message, "did not finish") {
				count++
			}
		}
		return count
	}
	before := unfinished()

	// This git never finishes a search, and this bubblewrap fails once the mount is served.
	programs := t.TempDir()
	for name, script := range map[string]string{"git": `[ "$1" = rev-list ] && exec sleep 600`, "bwrap": "exit 1"} {
		if err := os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))

	eager := r.config
	eager.Lazy = false
	if d, err := daemon.Start(t.Context(), eager); err == nil {
		d.Close()
		t.Fatal("it started without a sandbox")
	}
	equal(t, "warnings after a start that failed", unfinished()-before, 0)

	r.restart()
	r.Close()
	equal(t, "warnings after a short session", unfinished()-before, 1)
}
