//go:build linux

package git

import (
	"bytes"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const trackedFiles = `
	mkdir -p d/e; long=d/$(printf 'x%.0s' {1..200})
	for f in .env a b d/e/tls.key d/own.key "$long" e $'\xff'; do echo one > "$f"; done
	git add -A; git commit -qm one`

func TestMarksAreThoseThatGitWouldMake(t *testing.T) {
	newHome(t)
	for _, format := range []string{"sha1", "sha256"} {
		for _, setup := range []string{"true", "echo > new; git add -N new", "git update-index --index-version 4"} {
			t.Run(format+" "+setup, func(t *testing.T) {
				dir := newFolder(t, "git init -q --object-format="+format+trackedFiles+";"+setup)
				original := read(t, dir, ".git/index")
				tracked, err := Tracked(original)
				if want := run(t, dir, "git ls-files -z"); err != nil || strings.Join(tracked, "\x00")+"\x00" != want {
					t.Fatalf("Tracked = %q, %v; want %q", tracked, err, want)
				}
				marked, changed, err := MarkHidden(original, isSecret)
				if err != nil || !changed {
					t.Fatalf("MarkHidden: %v, %v", changed, err)
				}
				if _, changed, err := MarkHidden(marked, isSecret); changed || err != nil {
					t.Errorf("marking twice: %v, %v", changed, err)
				}
				if back, _, err := UnmarkHidden(marked, original, isSecret); err != nil || !bytes.Equal(back, original) {
					t.Errorf("unmarking did not give the original back: %v", err)
				}
				run(t, dir, "git update-index --skip-worktree .env d/e/tls.key d/own.key")
				want := run(t, dir, "git ls-files -tsz")
				write(t, dir, ".git/index", string(marked))
				if got := run(t, dir, "git fsck; git ls-files -tsz"); got != want {
					t.Errorf("git reads\n%q\nwant\n%q", got, want)
				}
			})
		}
	}
}

func TestGitRecordsNoDeletionOfAHiddenFile(t *testing.T) {
	newHome(t)
	dir := newFolder(t, "git init -q"+trackedFiles+`
		git config index.threads 2; git config index.recordOffsetTable true
		git update-index --skip-worktree d/own.key b`)
	owners := read(t, dir, ".git/index")
	marked, _, err := MarkHidden(owners, isSecret)
	if err != nil {
		t.Fatal(err)
	}
	write(t, dir, ".git/index", string(marked))
	run(t, dir, "rm .env d/e/tls.key d/own.key")
	for _, script := range []string{
		"echo 2 > a; git add -A; git commit -qm two", "echo 3 > a; git commit -qam three", "echo 4 > a; git add .; git commit -qm four a",
		"echo 5 > a; git stash -q; git stash pop -q", "echo > new; git stash -qu; git stash pop -q", "git reset -q --hard HEAD~", "git reset -q HEAD~",
		"git checkout -q .", "git checkout -qb topic HEAD~; echo 6 > e; git commit -qam six; git rebase -q main; git checkout -q main; git merge -q topic",
		"git add -u; git clean -qfd; git gc -q",
	} {
		if out := run(t, dir, script+"\ngit status --porcelain; git log --all --reflog -m --format= --name-status --diff-filter=D -- .env '*.key'; ls -A . d d/e"); strings.Contains(out, ".env") || strings.Contains(out, ".key") {
			t.Fatalf("after %s:\n%s", script, out)
		}
	}
	unmarked, _, err := UnmarkHidden(read(t, dir, ".git/index"), owners, isSecret)
	if err != nil {
		t.Fatal(err)
	}
	write(t, dir, ".git/index", string(unmarked))
	got := run(t, dir, "echo edited > .env; echo one > d/e/tls.key; git diff --name-only; git ls-files -t | grep ^S")
	if want := ".env\nS b\nS d/own.key"; got != want {
		t.Errorf("the owner sees %q, want %q", got, want)
	}
}

func TestUnusualIndexes(t *testing.T) {
	newHome(t)
	dir := newFolder(t, "git init -q"+trackedFiles)
	index := read(t, dir, ".git/index")
	unhashed := slices.Concat(index[:len(index)-20], make([]byte, 20))
	if paths, err := Tracked(unhashed); err != nil || len(paths) != 8 {
		t.Errorf("with index.skipHash: %q, %v", paths, err)
	}
	// With no checksum to stop it, damage reaches the parser.
	for i := range unhashed {
		if _, err := Tracked(index[:i]); err == nil {
			t.Fatalf("%d of %d bytes were read as an index", i, len(index))
		}
		for _, version := range []byte{2, 4} {
			damaged := bytes.Clone(unhashed)
			damaged[7] = version
			damaged[i] ^= 0xff
			if marked, _, err := MarkHidden(damaged, isSecret); err == nil {
				if _, err := Tracked(marked); err != nil {
					t.Fatalf("byte %d: wrote an index that cannot be read: %v", i, err)
				}
			}
		}
	}
	run(t, dir, "git sparse-checkout set --sparse-index other")
	if _, changed, err := UnmarkHidden(read(t, dir, ".git/index"), nil, func(name string) bool { return name[0] == 'd' }); changed || err != nil {
		t.Errorf("a sparse directory lost its mark: %v", err)
	}
	run(t, dir, "git sparse-checkout disable; git update-index --split-index")
	if _, _, err := MarkHidden(read(t, dir, ".git/index"), isSecret); !errors.Is(err, ErrSplitIndex) {
		t.Errorf("a split index gave %v", err)
	}
}

func TestIndexWorktree(t *testing.T) {
	newHome(t)
	dir := newFolder(t, `git init -q ../lib; git -C ../lib commit -q --allow-empty -m one
		git init -q; git submodule -q add ../lib vendor/lib; git commit -qm one
		git worktree add -q trees/in; git worktree add -q ../out`)
	for name, want := range map[string]string{
		".git/index": ".", "a/.git/index": "a", ".git/modules/vendor/lib/index": "vendor/lib", ".git/worktrees/in/index": "trees/in",
		".git/worktrees/out/index": "", "src/index": "", ".git/refs/heads/index": "",
	} {
		if got, ok := (Layout{Folder: dir}).Worktree(os.DirFS(dir), path.Dir(name)); ok != (want != "") || ok && got != want {
			t.Errorf("%s: %q, %v; want %q", name, got, ok, want)
		}
	}
}
