//go:build linux

package bench

import (
	"errors"
	"fmt"
	"strings"
)

// workplace is one copy of a project, and the way to run commands in it.
type workplace struct {
	name string
	// dir is where the results must be once a command has ended.
	dir   string
	shell func(script string) (string, error)
}

// sharedAndNative shares dir, and puts a copy of it beside it for the native side.
func (b *bench) sharedAndNative(relay *server, dir string) (ours, native workplace, err error) {
	copied := dir + "-native"
	if _, err := b.shell(b.scratch, `cp -a "$1" "$2" && sync`, dir, copied); err != nil {
		return ours, native, err
	}
	s, err := b.share(relay, dir)
	if err != nil {
		return ours, native, err
	}
	native = workplace{"native", copied, func(script string) (string, error) { return b.shell(copied, script) }}
	return workplace{"Towline", dir, s.shell}, native, nil
}

// expect runs a script on a workplace's real directory, and checks what it prints.
func (b *bench) expect(w workplace, script string, want any) error {
	out, err := b.shell(b.scratch, `cd "$1" || exit; `+script, w.dir)
	return errors.Join(err, same(strings.TrimSpace(out), fmt.Sprint(want)))
}

// writes times commands that do little but write files. Towline's time includes the commit.
func (b *bench) writes() error {
	t, err := b.goTree()
	if err != nil {
		return err
	}
	const branch = `git checkout -q . && git branch -m even && git switch -qc odd && ` +
		`git ls-files -z '*.go' | head -zn "$1" | xargs -0 sed -i '$a // odd' && ` +
		`git -c user.name=bench -c user.email=bench@example.com -c commit.gpgsign=false -c gc.auto=0 ` +
		`commit -qnam odd && git repack -adq`
	if _, err := b.shell(t.dir, branch, fmt.Sprint(b.size(2700, 20))); err != nil {
		return err
	}
	ours, native, err := b.sharedAndNative(t.relay, t.dir)
	if err != nil {
		return err
	}
	mount, err := t.overlay()
	if err != nil {
		return err
	}
	overlay := workplace{"fuse-overlayfs", mount, func(script string) (string, error) { return t.inOverlay(mount, script) }}
	return errors.Join(b.untar(ours, overlay, native), b.switchBranch(ours, native), b.smallWrites(ours, native))
}

func (b *bench) untar(ours, overlay, native workplace) error {
	const count = "find unpacked -type f 2>/dev/null | wc -l"
	unpacker := func(w workplace) contender {
		return contender{name: w.name, after: func(int) error { return b.expect(w, count, 0) }, do: func(round int) error {
			_, err := w.shell("mkdir unpacked && tar --no-same-owner -xf .git/small.tar -C unpacked")
			if err == nil && round == 0 { // which is not counted
				err = b.expect(w, count, b.size(3000, 50))
			}
			if err == nil {
				_, err = w.shell("rm -r unpacked")
			}
			return err
		}}
	}
	const work = "Untar 3,000 files and remove them"
	times, err := b.race(1, b.size(7, 1), unpacker(ours), unpacker(overlay), unpacker(native))
	if err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	b.add(ratioRow(work, times[0], times[1], 0.8), ratioRow(work, times[0], times[2], 2))
	return nil
}

func (b *bench) switchBranch(ours, native workplace) error {
	branchOf := func(round int) string { return []string{"even", "odd"}[round%2] }
	switcher := func(w workplace) contender {
		return contender{name: w.name, do: func(round int) error {
			_, err := w.shell("git switch -q " + branchOf(round))
			return err
		}, after: func(round int) error {
			return b.expect(w, scriptPrefix+"git branch --show-current && git status --porcelain", branchOf(round))
		}}
	}
	_, err := b.compare("git switch that writes 2,700 files", 2.5, 1, b.size(7, 1), switcher(ours), switcher(native))
	return err
}

func (b *bench) smallWrites(ours, native workplace) error {
	count := b.size(20000, 100)
	writer := func(w workplace) contender {
		return contender{name: w.name, do: func(int) error {
			_, err := w.shell(fmt.Sprint("dd if=/dev/zero of=zeros bs=4k status=none count=", count))
			return err
		}, after: func(int) error { return b.expect(w, "stat -c %s zeros && rm zeros", count*4096) }}
	}
	_, err := b.compare("20,000 writes of 4 KiB", 2, 1, b.size(9, 1), writer(ours), writer(native))
	return err
}
