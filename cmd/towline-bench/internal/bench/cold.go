//go:build linux

package bench

import (
	"fmt"
	"time"
)

// cold times the first command of a session, whose files the kernel has not yet seen through the mount.
func (b *bench) cold() error {
	t, err := b.goTree()
	if err != nil {
		return err
	}
	mark := len(b.cleanups)
	finish := func(int) error { b.cleanUpTo(mark); return nil }
	for _, walk := range walks {
		ours, peer := t.inNewSession(walk, 0), t.inNewOverlay(walk)
		ours.after, peer.after = finish, finish
		limit := 2.0
		if walk == gitStatus {
			limit = 1
		}
		if _, err := b.compare(walk.name+", first run after up", limit, 0, b.size(5, 1), ours, peer); err != nil {
			return err
		}
	}

	// A model thinks before its first call.
	thought := time.Duration(b.size(2000, 100)) * time.Millisecond
	ours := t.inNewSession(gitStatus, thought)
	ours.after = finish
	native := t.walker("native", gitStatus.script, func(script string) (string, error) {
		return b.shell(t.dir, script)
	})
	_, err = b.compare("git status, first run 2 s after up", 1.5, 0, b.size(7, 1), ours, native)
	return err
}

// inNewSession runs a walk as the first command of a session, so long after it has started.
func (t *goTree) inNewSession(walk walk, wait time.Duration) contender {
	var s *share
	ours := t.walker("Towline", walk.script, func(script string) (string, error) { return s.shell(script) })
	ours.before = func(int) (err error) {
		t.mounts++
		s, err = t.b.share(t.relay, t.dir, "--name", fmt.Sprint("cold", t.mounts))
		time.Sleep(wait)
		return err
	}
	return ours
}

func (t *goTree) inNewOverlay(walk walk) contender {
	var mount string
	peer := t.walker("fuse-overlayfs", walk.script, func(script string) (string, error) {
		return t.inOverlay(mount, script)
	})
	peer.before = func(int) (err error) {
		mount, err = t.overlay()
		return err
	}
	return peer
}
