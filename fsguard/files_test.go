//go:build linux

package fsguard_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
)

var noLabel fsguard.Label

func TestFileOperationsCommit(t *testing.T) {
	b := newBench(t, files{"old": "1", "dir/a": "a", "dir/sub/b": "b"})
	outcome := b.write("new/deep/file", "text")
	equal(t, "state", outcome.State, fsguard.Committed)
	equal(t, "changed", outcome.Changed, list("new/deep/file"))
	equal(t, "renamed", must(b.Rename(noLabel, "dir", "to/moved")).Changed, list("dir/a", "dir/sub/b", "to/moved/a", "to/moved/sub/b"))
	must(b.Edit(noLabel, "old", func(old []byte) ([]byte, error) { return append(old, '2'), nil }))
	must(b.Mkdir(noLabel, "x/y", 0o700))
	equal(t, "making it again", must(b.Mkdir(noLabel, "x/y", 0)), fsguard.Outcome{})
	fails(t, errOf(b.Remove(noLabel, "to/moved/sub", false)), unix.ENOTEMPTY)
	must(b.Remove(noLabel, "to/moved/sub", true))
	b.holds(files{"old": "12", "new/deep/file": "text", "to/moved/a": "a"})
	equal(t, "mode", b.owner("stat -c %a x/y; ls"), "700\nnew\nold\nto\nx\n")
	b.hasChanges()
	equal(t, "files left in the delta", b.shellIn(b.config.StateDir, "ls delta/files"), "")
}

func TestWriteModesAndConditions(t *testing.T) {
	b := newBench(t, nil)
	write := func(text string, options fsguard.WriteOptions) error {
		return errOf(b.Write(noLabel, "f", strings.NewReader(text), options))
	}
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte("one")))
	fails(t, write("one", fsguard.WriteOptions{IfMatch: sum}), fsguard.ErrConflict)
	check(t, write("one", fsguard.WriteOptions{Mode: 0o755}))
	check(t, write("two", fsguard.WriteOptions{IfMatch: sum}))
	fails(t, write("three", fsguard.WriteOptions{IfMatch: sum}), fsguard.ErrConflict)
	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	fails(t, errOf(b.Write(noLabel, "f", broken, fsguard.WriteOptions{})), io.ErrUnexpectedEOF)
	equal(t, "the file", b.owner("stat -c %a f; cat f; ls $ROOT/state/session/delta/files"), "755\ntwo")
}

func TestBadPathsChangeNothing(t *testing.T) {
	b := newBench(t, files{"file": "x", "dir/in": "y", "../outside": "z"})
	b.owner(`ln -s ../outside up; ln -s "$ROOT/disk/outside" abs; ln -s .. parent; ln -s loop loop; mkfifo pipe`)
	for path, want := range map[string]error{
		"../outside": fsguard.ErrOutside, "/etc/passwd": fsguard.ErrOutside, "up": fsguard.ErrOutside, "abs": fs.ErrPermission,
		"parent/outside": fsguard.ErrOutside, "loop": unix.ELOOP, "file/x": unix.ENOTDIR, "dir": unix.EISDIR, ".": unix.EISDIR,
		"": unix.EINVAL, "a\x00b": unix.EINVAL, "dir//in": unix.EINVAL, strings.Repeat("n", 256): unix.ENAMETOOLONG,
	} {
		fails(t, errOf(b.Open(path)), want)
		fails(t, errOf(b.Write(noLabel, path, strings.NewReader("!"), fsguard.WriteOptions{})), want)
	}
	fails(t, errOf(b.Open("pipe")), unix.EINVAL)
	fails(t, errOf(b.Remove(noLabel, ".", true)), fs.ErrPermission)
	fails(t, errOf(b.Rename(noLabel, "dir", "dir/in2/x")), unix.EINVAL)
	fails(t, errOf(b.Rename(noLabel, "file", "dir")), unix.EISDIR)
	fails(t, errOf(b.Mkdir(noLabel, "file", 0)), fs.ErrExist)
	b.holds(files{"file": "x", "dir/in": "y"})
	equal(t, "outside", b.owner("cat ../outside"), "z")
	b.hasChanges()
}

func TestLinksResolveInsideUnderTheRules(t *testing.T) {
	b := newBench(t, files{"dir/f": "text", ".env": "CANARY", "seen": "CANARY"}, withRules("develop", "view:seen"))
	b.owner(`ln -s dir/../dir/f rel; ln -s /workspace/dir abs; ln -s "$PWD/dir/f" own; ln -s .env secret; ln -s seen viewed; ln -s made dangling`)
	for _, path := range list("rel", "abs/f", "own") {
		equal(t, path, string(must(fs.ReadFile(b.FS(), path))), "text")
	}
	fails(t, errOf(b.Stat("secret")), fs.ErrNotExist)
	fails(t, errOf(b.Open("viewed")), unix.EACCES)
	fails(t, errOf(b.Write(noLabel, "secret", strings.NewReader("x"), fsguard.WriteOptions{})), unix.EACCES)
	equal(t, "level", must(b.Stat("viewed")).Level, rules.View)
	equal(t, "target", must(b.Readlink("rel")), "dir/../dir/f")
	equal(t, "through a dangling link", b.write("dangling", "x").Changed, list("made"))
	equal(t, "removing a link", must(b.Remove(noLabel, "abs", true)).Changed, list("abs"))
}

func TestFSConforms(t *testing.T) {
	b := newBench(t, files{"a": "1", "d/b": "2", "d/gone": "3", ".env": "CANARY"}, review)
	b.write("d/e/new", "4")
	must(b.Remove(noLabel, "d/gone", false))
	b.shows(files{"a": "1", "d/b": "2", "d/e/new": "4"})
	b.applyAll()
	check(t, fstest.TestFS(b.FS(), "a", "d/b", "d/e/new"))
}

func TestConcurrentEditsAllCount(t *testing.T) {
	b := newBench(t, files{"n": "0"})
	var editors sync.WaitGroup
	for range 8 {
		editors.Go(func() {
			for range 10 {
				must(b.Edit(noLabel, "n", func(old []byte) ([]byte, error) {
					return []byte(strconv.Itoa(must(strconv.Atoi(string(old))) + 1)), nil
				}))
				must(strconv.Atoi(string(must(fs.ReadFile(b.FS(), "n")))))
			}
		})
	}
	editors.Wait()
	b.holds(files{"n": "80"})
}

func TestEditKeepsASaveMadeMeanwhile(t *testing.T) {
	b := newBench(t, files{"f": "agent?"})
	save := sync.OnceFunc(func() { b.save("f", "owner, agent?") })
	must(b.Edit(noLabel, "f", func(old []byte) ([]byte, error) {
		save()
		return bytes.ReplaceAll(old, []byte("?"), []byte("!")), nil
	}))
	b.holds(files{"f": "owner, agent!"})
	own := errors.New("no match")
	equal(t, "error", errOf(b.Edit(noLabel, "f", func([]byte) ([]byte, error) { return nil, own })), own)
}

func TestFileOperationsAndCommandsSeeEachOther(t *testing.T) {
	for name, option := range map[string]option{"auto": func(*bench) {}, "review": review} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"f": "1", "d/x": "x"}, option)
			b.expect("cat f; ls -R; test ! -e new", "1.:\nd\nf\n\n./d:\nx\n")
			b.write("f", "2")
			b.write("new/n", "n")
			must(b.Rename(noLabel, "d", "e"))
			b.expect("cat f new/n e/x; test ! -e d; ls; echo -n 3 >> f", "2nxe\nf\nnew\n")
			must(b.Remove(noLabel, "new", true))
			b.expect("test ! -e new/n; ls", "e\nf\n")
			b.shows(files{"f": "23", "e/x": "x"})
		})
	}
}

func TestDeltaCap(t *testing.T) {
	b := newBench(t, files{"large": strings.Repeat("x", 2<<20)}, func(b *bench) { b.config.MaxDelta = 1 << 20 })
	outcome, err := b.Write(noLabel, "f", bytes.NewReader(make([]byte, 2<<20)), fsguard.WriteOptions{})
	fails(t, err, unix.ENOSPC)
	equal(t, "full", outcome.Full, true)
	for _, script := range list("head -c 2M /dev/zero > f", "truncate -s 2M f", "fallocate -l 2M f", "echo >> large", "mkdir d{1..300}") {
		equal(t, script, b.run("("+script+") 2>&1 | grep 'No space' || test $? = 1; rm -rf f d*").Full, true)
	}
	for range 3 { // a commit frees the space
		equal(t, "full", b.run("head -c 700K /dev/urandom > f").Full, false)
	}
}

func TestStateInsideTheFolderIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, err := fsguard.Open(fsguard.Config{Folder: dir, StateDir: dir + "/state", HistoryDir: t.TempDir()})
	if err == nil || !strings.Contains(err.Error(), "outside the folder") || len(must(os.ReadDir(dir))) > 0 {
		t.Fatalf("got %v", err)
	}
}
