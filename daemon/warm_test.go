//go:build linux

package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// knows reports whether the kernel has seen a directory through the mount, which gives it an inotify watch.
func (r *rig) knows(dir string) bool {
	var stat syscall.Stat_t
	if err := syscall.Stat(filepath.Join(r.config.Folder, dir), &stat); err != nil {
		r.t.Fatal(err)
	}
	descriptors, _ := filepath.Glob("/proc/self/fdinfo/*")
	for _, name := range descriptors {
		if info, _ := os.ReadFile(name); strings.Contains(string(info), fmt.Sprintf(" ino:%x ", stat.Ino)) {
			return true
		}
	}
	return false
}

func TestAnIdleSandboxWarmsTrackedFilesAndLeavesNoTrace(t *testing.T) {
	r := start(t, daemon.Config{}, map[string]string{"a/b/c/f": "one", "secrets/d/f": "", "z/y/f": ""})
	(&gitRig{rig: r}).owner("git init -q; save; mkdir -p untracked/deep")
	// Both a request and a pause hold it back, for longer here than it waits between checks.
	command := r.begin(`{"type":"shell.exec","cmd":"echo begun; sleep 600"}`)
	request := r.awaitOutput("begun")
	time.Sleep(500 * time.Millisecond)
	equal(t, "warm during a command", r.knows("a/b/c"), false)
	if err := r.Pause(); err != nil {
		t.Fatal(err)
	}
	if err := r.Stop(request); err != nil {
		t.Fatal(err)
	}
	<-command
	time.Sleep(600 * time.Millisecond)
	equal(t, "warm during a pause", r.knows("a/b/c"), false)
	if err := r.Resume(); err != nil {
		t.Fatal(err)
	}

	// Several are listed at once, so they become known in any order.
	testenv.Eventually(t, "the tracked directories are known", func() bool { return r.knows("a/b/c") && r.knows("z/y") })
	equal(t, "the untracked directory is known", r.knows("untracked/deep"), false)
	r.save("a/b/c/f", "the owner's")
	r.save("a/b/.gitignore", "the owner's") // which the kernel was told is missing
	res := r.ok(`{"type":"shell.exec","cmd":"cat a/b/c/f a/b/.gitignore"}`)
	equal(t, "what a command reads", string(res.Stdout), "the owner'sthe owner's")
	equal(t, "requests", len(r.seen(daemon.EventRequest)), 2)
	equal(t, "refusals and changes", len(r.seen(daemon.EventRefused))+len(r.seen(daemon.EventChanges)), 0)
}
