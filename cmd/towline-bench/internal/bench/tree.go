//go:build linux

package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/towline-dev/towline/fsguard/rules"
)

const (
	// Each side runs the same script, in the settings that the sandbox gives git.
	scriptPrefix = "set -o pipefail; export LC_ALL=C GIT_OPTIONAL_LOCKS=0; "
	commitAll    = "git init -q && git add -Af && git -c user.name=bench -c user.email=bench@example.com " +
		"-c commit.gpgsign=false -c gc.auto=0 commit -qnm all && git repack -adq"
	// touched is changed before some runs, and always differs from its commit.
	touched = "touched.txt"
)

// walk is a command that goes through the whole tree.
type walk struct{ name, script string }

var gitStatus = walk{"git status", "git status --porcelain"}

var walks = []walk{
	gitStatus,
	{"grep -r", "grep -r --exclude-dir=.git 'func New' . | wc -l"},
	{"find", "find . -name .git -prune -o -name '*_test.go' -print | wc -l"},
}

// goTree is a git repository of Go's source.
type goTree struct {
	b     *bench
	dir   string
	relay *server
	// answers holds what each walk prints natively.
	answers map[string]string
	// latest is the line in the touched file.
	latest string
	// mounts counts the sessions and overlays, so that each is new.
	mounts int
}

// goTree makes the repository, and starts a relay for its sessions.
func (b *bench) goTree() (t *goTree, err error) {
	t = &goTree{b: b, dir: b.path("src"), answers: map[string]string{}, latest: "changed"}
	if err := t.create(); err != nil {
		return nil, err
	}
	t.relay, err = b.relay()
	return t, err
}

// tree times tools whose files the kernel has cached.
func (b *bench) tree() error {
	t, err := b.goTree()
	if err != nil {
		return err
	}
	s, err := b.share(t.relay, t.dir)
	if err != nil {
		return err
	}
	return t.warm(s)
}

func (t *goTree) create() error {
	b := t.b
	part := map[bool]string{true: "/go"}[b.quick]
	if _, err := b.shell(b.scratch, `cp -RL "$(go env GOROOT)/src$1" src && chmod -R u+w src && echo 0 > src/`+touched,
		part); err != nil {
		return err
	}
	// Files that the default preset hides would make the right answers differ.
	set, err := rules.New(rules.DefaultPreset)
	if err != nil {
		return err
	}
	if err := fs.WalkDir(os.DirFS(t.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && set.Level(path, false) == rules.None {
			err = os.Remove(filepath.Join(t.dir, path))
		}
		return err
	}); err != nil {
		return err
	}
	// Git rehashes files that are as new as its index.
	time.Sleep(1100 * time.Millisecond)
	const packSmallFiles = `find . -name .git -prune -o -type f -size -16k -print | sort | sed -n "1,$1p" | ` +
		`tar -cf .git/small.tar -T -`
	script := commitAll + " && echo changed > " + touched + " && " + packSmallFiles
	if _, err := b.shell(t.dir, script, fmt.Sprint(b.size(3000, 50))); err != nil {
		return err
	}
	syscall.Sync()
	for _, walk := range walks {
		t.answers[walk.script], err = b.shell(t.dir, scriptPrefix+walk.script)
		if err != nil {
			return err
		}
	}
	return nil
}

// walker runs a walk with shell, and checks what it prints.
func (t *goTree) walker(name, script string, shell func(script string) (string, error)) contender {
	return contender{name: name, do: func(int) error {
		// The touched file shows a stale view, which the walk's own answer would not.
		out, err := shell(scriptPrefix + script + " && read -r line < " + touched + ` && echo "$line"`)
		return errors.Join(err, same(out, t.answers[script]+t.latest+"\n"))
	}}
}

func (t *goTree) warm(s *share) error {
	b := t.b
	for _, when := range []struct {
		name   string
		before func(int) error
	}{
		{"warm", nil},
		{"after a commit", func(round int) error {
			t.latest = fmt.Sprint("agent ", round)
			_, err := s.shell("echo " + t.latest + " > " + touched)
			return err
		}},
		{"after an owner's edit", func(round int) error {
			t.latest = fmt.Sprint("owner ", round)
			return os.WriteFile(filepath.Join(t.dir, touched), fmt.Appendln(nil, t.latest), 0o644)
		}},
	} {
		for _, walk := range walks {
			ours := t.walker("Towline", walk.script, s.shell)
			ours.before, ours.client = when.before, s.Client
			native := t.walker("native", walk.script, func(script string) (string, error) {
				return b.shell(t.dir, script)
			})
			if _, err := b.compare(walk.name+", "+when.name, 1.2, 2, b.size(15, 1), ours, native); err != nil {
				return err
			}
		}
	}
	return nil
}

// overlay mounts a new fuse-overlayfs over the tree.
func (t *goTree) overlay() (string, error) {
	t.mounts++
	dir := t.b.path(fmt.Sprint("overlay", t.mounts))
	_, err := t.b.shell(t.b.scratch, `mkdir -p "$1"/{upper,work,mount} && cd "$1" && `+
		`fuse-overlayfs -o lowerdir=../src,upperdir=upper,workdir=work mount `+
		`2>log >log || { cat log >&2; false; }`, dir)
	t.b.atEnd(func() { _, _ = t.b.shell(dir, "fusermount3 -uz mount") })
	return filepath.Join(dir, "mount"), err
}

// inOverlay changes directory in the child, which a mount that dies cannot then block.
func (t *goTree) inOverlay(mount, script string) (string, error) {
	return t.b.shell(t.b.scratch, `cd "$1" || exit; `+script, mount)
}
