//go:build linux

package fsguard_test

import (
	"iter"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
)

// The kernel drops an answer that crosses a notice, and goes on with what it held.
// These tests have the owner cause notices without pause.

func (b *bench) keepBusy(script string) {
	b.t.Helper()
	b.background(`cd "$FOLDER"; while kill -0 $PPID; do ` + script + `; [ -e $ROOT/busy ] || touch $ROOT/busy; done`)
	b.awaitFile("busy")
}

func TestANewMountCanBeEnteredWhileTheOwnerWrites(t *testing.T) {
	b := newBench(t, files{"d/f": ""})
	b.keepBusy("touch {,d/}{1..100}; rm {,d/}{1..100}")
	for i := range 100 {
		b.unmount()
		b.mount()
		if err := unix.Access(b.mountPoint+"/d/f", unix.W_OK); err != nil {
			t.Fatalf("mount %d: %v", i, err)
		}
	}
}

// rounds counts up to most, but stops after a few seconds: on a busy machine each round waits for the
// scheduler, while the process that keeps the folder busy takes a core from every other test.
func rounds(most int) iter.Seq[int] {
	return func(yield func(int) bool) {
		deadline := time.Now().Add(4 * time.Second)
		for i := range most {
			if !yield(i) || time.Now().After(deadline) {
				return
			}
		}
	}
}

func TestANewModeHoldsWhileTheOwnerWrites(t *testing.T) {
	for _, path := range list("", "/d", "/d/f") {
		t.Run("."+path, func(t *testing.T) {
			b := newBench(t, files{"d/f": ""})
			b.run("ls -R")
			b.keepBusy("touch -c" + strings.Repeat(" ."+path, 1000))
			for i := range rounds(1000) {
				mode := uint32(0o700 - i%2*0o200)
				check(t, unix.Chmod(b.folder+path, mode))
				b.Refresh()
				if err := unix.Access(b.mountPoint+path, unix.W_OK); (err == nil) != (mode == 0o700) {
					t.Fatalf("round %d: the mode is %o, but asking to write gave %v", i, mode, err)
				}
			}
		})
	}
}

func TestAGrowingFileIsReadToItsEnd(t *testing.T) {
	b := newBench(t, files{"log": "\n"})
	b.keepBusy("echo >> log")
	buf := make([]byte, 1)
	for i := range rounds(2000) {
		size := must(os.Stat(b.folder+"/log")).Size() - 1 // the last write may not have returned
		b.Refresh()
		fd := must(unix.Open(b.mountPoint+"/log", unix.O_RDONLY|unix.O_CLOEXEC, 0))
		n, err := unix.Pread(fd, buf, size-1)
		check(t, unix.Close(fd))
		if n != 1 {
			t.Fatalf("round %d: byte %d is missing: %v", i, size, err)
		}
	}
}

// Each use has the kernel cache something of a node that was getting no notices.
func TestNothingGoesStaleAfterAHush(t *testing.T) {
	const (
		// A new time would have the kernel drop a listing by itself.
		keepTimes = "; touch -d @1000 . d"
		hush      = "chmod 750 . d d/f; touch -h link" + keepTimes
		// The new link comes first, so that it is likely to get the old one's inode.
		edit  = "rm link; ln -s new link; chmod 700 . d d/f; touch new d/new; echo owner | dd of=d/f conv=notrunc status=none" + keepTimes
		stats = "stat -c '%a %s' d/f link; stat -c %a . d"
		look  = stats + "; ls . d; head -c 5 d/f; readlink link"
	)
	for name, use := range map[string]string{
		"stat": stats, "stat for a while": stats + "; sleep 1.1; " + stats, "list": "ls . d",
		"read": "cat d/f", "write": "dd if=/dev/zero of=d/f bs=4096 count=1 conv=notrunc", "read link": "readlink link",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"d/f": strings.Repeat("x", 4096)})
			b.owner("ln -s old link")
			b.run(look)
			b.owner(hush)
			b.run(use)
			fsguard.StallEvents(b.Workspace, func() { b.owner(edit) })
			b.expect(look, b.owner(look))
		})
	}
}
