//go:build linux

package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// nodes measures the daemon's memory while the kernel knows many files, and once it has forgotten them.
func (b *bench) nodes() error {
	folder, files := b.path("folder"), b.size(300_000, 300)
	for i := range files {
		dir := filepath.Join(folder, "many", fmt.Sprint("package", i/2000), fmt.Sprint("module", i/20))
		if i%20 == 0 {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
		}
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint("file", i, ".txt")), nil, 0o644); err != nil {
			return err
		}
	}
	relay, err := b.relay()
	if err != nil {
		return err
	}
	s, err := b.share(relay, folder)
	if err != nil {
		return err
	}
	// Each figure is taken after a pause, and only if what came before it worked.
	resident := func(field string) (mebibytes float64) {
		if err == nil {
			time.Sleep(time.Duration(b.size(3000, 10)) * time.Millisecond)
			mebibytes, err = memory("status", field, s.daemon.pid)
		}
		return mebibytes
	}
	before := resident("VmRSS")
	out, walkErr := s.shell("set -o pipefail; find . -type f -size 0 | wc -l")
	err = errors.Join(err, walkErr, same(out, fmt.Sprintln(files)))
	// At the owner's first change, the sandbox finds that no command is left to hear of the rename below.
	err = errors.Join(err, os.WriteFile(filepath.Join(folder, "edited"), []byte("x"), 0o644))
	walked := resident("VmRSS")
	peak, peakErr := memory("status", "VmHWM", s.daemon.pid)
	// Unlike dropping the kernel's caches, this needs no privilege and touches no other mount.
	err = errors.Join(err, peakErr, os.Rename(filepath.Join(folder, "many"), b.path("moved")))
	forgotten := resident("VmRSS")
	if err != nil {
		return err
	}
	b.add(figure("Daemon, resident, before a walk", before, "MiB"),
		figure("At its peak in a walk of 300,000 files", peak, "MiB"),
		figure("3 s after that walk", walked, "MiB").atMost(100),
		figure("More than before it, 3 s after the kernel forgets them", forgotten-before, "MiB").atMost(10))
	return nil
}
