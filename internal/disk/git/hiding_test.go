//go:build linux

package git

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestUnsplitGivesTheEntriesThatGitReads(t *testing.T) {
	newHome(t)
	for _, setup := range []string{"git init -q", "git init -q --object-format=sha256; git config index.version 4"} {
		dir := newFolder(t, setup+`; git config splitIndex.maxPercentChange 100
			touch f{100..499}; git add .; git update-index --split-index
			echo new | tee f{100..299} f350 a f3555 z; rm f120 f4{00..80}; git add -A; git update-index --skip-worktree f301`)
		want := run(t, dir, "git ls-files -ts")
		whole, err := Unsplit(read(t, dir, ".git/index"), ".git", fstest.MapFS{}, os.DirFS(dir))
		if err != nil {
			t.Fatal(err)
		}
		write(t, dir, ".git/index", string(whole))
		if got := run(t, dir, "rm .git/sharedindex.*; git fsck --no-dangling; git ls-files -ts"); got != want {
			t.Errorf("%s: git reads\n%s\nwant\n%s", setup, got, want)
		}
	}
}

func TestADamagedSplitIndexIsAnErrorAtWorst(t *testing.T) {
	newHome(t)
	dir := newFolder(t, "git init -q"+trackedFiles+"; git update-index --split-index; echo 2 > a; git add a")
	index := read(t, dir, ".git/index")
	clear(index[len(index)-20:]) // with no checksum to stop it, damage reaches the parser
	if _, err := Unsplit(index, ".git", fstest.MapFS{}); err == nil {
		t.Error("it was joined without its other half")
	}
	for i := range index {
		damaged := bytes.Clone(index)
		damaged[i] ^= 0xff
		if whole, err := Unsplit(damaged, ".git", os.DirFS(dir)); err == nil {
			_, _, _ = MarkHidden(whole, isSecret)
		}
	}
}

func TestNoExtensionNamesAHiddenPath(t *testing.T) {
	newHome(t)
	hidden := func(name string) bool { return strings.HasPrefix(name, "d/canary") }
	for name, script := range map[string]string{
		"untracked cache": "git config core.untrackedCache true; touch d/canary; touch -d yesterday . d; git status",
		"cache tree":      "mkdir d/canary; touch d/canary/f; git add d; git commit -qm two; git rm -rq --cached d/canary",
		"resolve-undo": `blob=$(git rev-parse HEAD:a); printf "100644 $blob %s\td/canary\n" 1 2 | git update-index --index-info
			git update-index --force-remove d/canary`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := newFolder(t, "git init -q"+trackedFiles+"\n"+script)
			index := read(t, dir, ".git/index")
			shown, _, err := MarkHidden(index, hidden)
			if err != nil || !bytes.Contains(index, []byte("canary")) || bytes.Contains(shown, []byte("canary")) {
				t.Fatalf("%v: the index\n%q\nis shown as\n%q", err, index, shown)
			}
			visible, _, _ := MarkHidden(index, func(string) bool { return false })
			if name != "untracked cache" && !bytes.Equal(visible, index) {
				t.Error("it was dropped though it names nothing hidden")
			}
			write(t, dir, ".git/index", string(shown))
			run(t, dir, "git fsck; git status")
		})
	}
}

func TestAHiddenFileOutsideASparseCheckoutKeepsItsMark(t *testing.T) {
	newHome(t)
	dir := newFolder(t, "git init -q"+trackedFiles+"; git sparse-checkout set --sparse-index other")
	owners := read(t, dir, ".git/index")
	run(t, dir, "git sparse-checkout reapply --no-sparse-index")
	if _, changed, err := UnmarkHidden(read(t, dir, ".git/index"), owners, isSecret); changed || err != nil {
		t.Errorf("the owner would see it as deleted: %v", err)
	}
}

func TestAnIndexCannotExpandWithoutBound(t *testing.T) {
	x := &index{version: 4, hashSize: 20}
	for i := range 5000 {
		x.entries = append(x.entries, indexEntry{fixed: make([]byte, statSize+20), path: fmt.Sprintf("%04000d", i)})
	}
	if _, err := Tracked(x.encode()); !errors.Is(err, ErrLargeIndex) {
		t.Errorf("got %v", err)
	}
}

func TestNoLinkInTheFolderLeadsAReadOutOfIt(t *testing.T) {
	newHome(t)
	dir := newFolder(t, `git init -q; mv .git/config settings; git config -f settings remote.o.url https://me:password@example.com/r
		cp settings ../outside; ln -s ../settings .git/config`)
	visible := func(string) bool { return false }
	if len(Inspect(t.Context(), Layout{Folder: dir}, visible).Warnings()) != 1 {
		t.Error("a link within the folder was not followed")
	}
	run(t, dir, "ln -sf ../../outside .git/config")
	if warnings := Inspect(t.Context(), Layout{Folder: dir}, visible).Warnings(); len(warnings) > 0 {
		t.Errorf("the file outside was read: %q", warnings)
	}
}

func TestWorkIsLinearInSettingsAndPatterns(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	for name, work := range map[string]func(n int){
		"keys under a long section": func(n int) {
			configChange{whole: true}.active(nil, []byte("["+strings.Repeat("s", n)+"]\n"+strings.Repeat("k\n", n)))
		},
		"settings that name one directory": func(n int) {
			fsys := fstest.MapFS{".git/config": file("[core]\n" + strings.Repeat("hooksPath = h\n", n/10))}
			for i := range n / 10 {
				fsys[fmt.Sprint("h/", i)] = file("")
			}
			(&Holds{Before: fsys, After: fsys}).WouldHold("f")
		},
		"patterns above many ignore files": func(n int) {
			fsys := fstest.MapFS{".gitignore": file(strings.Repeat("*.o\n", n))}
			ignore := NewIgnore(fsys, nil)
			for i := range n / 10 {
				fsys[fmt.Sprint(i, "/.gitignore")] = file("x\n")
				ignore.Ignored(fmt.Sprint(i, "/x"), false)
			}
		},
	} {
		small, large := testenv.Allocated(func() { work(1000) }), testenv.Allocated(func() { work(10_000) })
		if large > 20*small {
			t.Errorf("%s: ten times as many took %d bytes, from %d", name, large, small)
		}
	}
}
