//go:build linux

package fsguard_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// These tests use the mount from the process that serves it. That is safe only with
// plain system calls, and while no other test runs.

// seeds returns the seeds to try. FSGUARD_TEST_SEEDS can raise their number.
func seeds() (all []uint64) {
	var n uint64
	if _, err := fmt.Sscan(os.Getenv("FSGUARD_TEST_SEEDS"), &n); err != nil {
		n = 2
	}
	for seed := range n {
		all = append(all, seed)
	}
	return all
}

type dice struct {
	*rand.Rand
	names []string
}

func (d dice) path() string {
	parts := make([]string, 1+d.IntN(5)/2)
	for i := range parts {
		parts[i] = d.names[d.IntN(len(d.names))]
	}
	return strings.Join(parts, "/")
}

// operation returns a random system call, to make on any tree.
func (d dice) operation() (name string, do func(root string) error) {
	p, q, text, size := d.path(), d.path(), fmt.Sprintln(d.IntN(1000)), d.Int64N(9)
	perm := uint32(0o700 | d.IntN(0o100))
	write := func(flags int) func(string) error {
		return func(root string) error {
			fd, err := unix.Open(root+"/"+p, unix.O_WRONLY|unix.O_CLOEXEC|flags, 0o644)
			if err == nil {
				defer unix.Close(fd)
				_, err = unix.Write(fd, []byte(text))
			}
			return err
		}
	}
	rename := func(flags uint) func(string) error {
		return func(root string) error {
			return unix.Renameat2(unix.AT_FDCWD, root+"/"+p, unix.AT_FDCWD, root+"/"+q, flags)
		}
	}
	mkdir := func(root string) error { return unix.Mkdir(root+"/"+p, perm) }
	all := []struct {
		name string
		do   func(string) error
	}{
		{"create", write(unix.O_CREAT | unix.O_TRUNC)}, {"append", write(unix.O_CREAT | unix.O_APPEND)}, {"overwrite", write(0)},
		{"mkdir", mkdir}, {"mkdir", mkdir}, {"rename", rename(0)}, {"rename", rename(0)}, {"exchange", rename(unix.RENAME_EXCHANGE)},
		{"unlink", func(root string) error { return unix.Unlink(root + "/" + p) }},
		{"rmdir", func(root string) error { return unix.Rmdir(root + "/" + p) }},
		{"truncate", func(root string) error { return unix.Truncate(root+"/"+p, size) }},
		{"chmod", func(root string) error { return unix.Chmod(root+"/"+p, perm) }},
		{"symlink", func(root string) error { return unix.Symlink(q, root+"/"+p) }},
		{"link", func(root string) error { return unix.Link(root+"/"+p, root+"/"+q) }},
	}
	chosen := all[d.IntN(len(all))]
	return fmt.Sprint(chosen.name, " ", p, " ", q), chosen.do
}

// snapshot describes every path in a tree: its mode, and what can be read of it.
func snapshot(dir string) files {
	root := must(beneath.Open(dir))
	defer root.Close()
	all := files{}
	var visit func(string)
	visit = func(dir string) {
		for _, entry := range must(root.ReadDir(dir)) {
			name := path.Join(dir, entry.Name)
			content, _ := root.Readlink(name)
			if entry.Type == unix.S_IFDIR {
				visit(name)
			} else if fd, err := root.OpenFD(name, unix.O_RDONLY, 0); err == nil {
				buf := make([]byte, 4096)
				content = string(buf[:must(unix.Read(fd, buf))])
				unix.Close(fd)
			}
			all[name] = fmt.Sprintf("%o %q", must(root.Lstat(name)).Mode, content)
		}
	}
	visit(".")
	return all
}

func variant(seed uint64) []option {
	options := [][]option{nil, {review}, {onTmpfs("state", "64m")}}[seed%3]
	if seed%4 == 3 {
		return append(options, exclusive)
	}
	return options
}

func TestRandomOperationsMatchAPlainDirectory(t *testing.T) {
	for _, seed := range append(seeds(), 58, 68) { // these two rename a hard link
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 1)), list("a", "b", "c")}
			b := newBench(t, files{"a/a": "1", "a/b/c": "2", "b": "3"}, variant(seed)...)
			plain := b.root + "/plain"
			copyTree := func(from, to string) { b.shellIn(b.root, "rm -rf "+to+"; cp -a "+from+" "+to) }
			copyTree(b.folder, plain)
			var undo []files // the folder before each commit
			for range 40 {
				b.mount()
				folder := snapshot(b.folder)
				ending := d.IntN(10)
				if ending == 0 {
					copyTree(plain, "before")
				}
				command := b.Begin(noLabel)
				for range d.IntN(12) {
					name, do := d.operation()
					t.Log(name)
					equal(t, name, do(b.mountPoint), do(plain))
				}
				equal(t, "the mount", snapshot(b.mountPoint), snapshot(plain))
				equal(t, "the folder during a command", snapshot(b.folder), folder)

				t.Log("ending ", ending)
				var outcome fsguard.Outcome
				switch ending {
				case 0:
					must(command.SetAside("test"))
					aside, _ := b.changes()
					check(t, b.Discard(slices.DeleteFunc(aside, func(c fsguard.Change) bool { return c.State != fsguard.SetAside })))
					copyTree("before", plain)
				case 1:
					command.Keep()
					b.restart()
					b.mount()
				default:
					if outcome = must(command.Commit()); b.config.Review {
						outcome = b.applyAll()
					}
					b.hasChanges()
					equal(t, "the folder", snapshot(b.folder), snapshot(plain))
				}
				if outcome.Commit != "" {
					undo = append(undo, folder)
				}
				for ending == 2 && len(undo) > 0 && d.IntN(3) > 0 {
					t.Log("undo")
					must(b.Owner().Undo(fsguard.Selection{}))
					equal(t, "the folder after undo", snapshot(b.folder), undo[len(undo)-1])
					undo = undo[:len(undo)-1]
					copyTree(b.folder, plain)
				}
				equal(t, "the mount afterwards", snapshot(b.mountPoint), snapshot(plain))
			}
		})
	}
}

// fileOperation makes a random file operation, and returns whatever it revealed.
func (d dice) fileOperation(b *bench) string {
	p, q := d.path(), d.path()
	var revealed []byte
	switch d.IntN(7) {
	case 0:
		_, _ = b.Write(noLabel, p, strings.NewReader("agent"), fsguard.WriteOptions{})
	case 1:
		_, _ = b.Edit(noLabel, p, func(old []byte) ([]byte, error) { revealed = old; return append(old, '!'), nil })
	case 2:
		_, _ = b.Remove(noLabel, p, true)
	case 3:
		_, _ = b.Rename(noLabel, p, q)
	case 4:
		_, _ = b.Mkdir(noLabel, p, 0)
	case 5:
		if _, err := b.Agent().Undo(fsguard.Selection{}); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fsguard.ErrConflict) {
			check(b.t, err)
		}
	default:
		revealed, _ = fs.ReadFile(b.FS(), p)
	}
	return string(revealed)
}

func TestNoSequenceGetsPastTheRules(t *testing.T) {
	for _, seed := range seeds() {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 2)), list("a", "a", "b", "b", "c", "hidden", "view", "read")}
			b := newBench(t, files{
				"hidden": "CANARY", "view": "CANARY", "read": "fixed", "a/hidden/a": "CANARY", "a/view": "CANARY", "a/read/a": "fixed",
				"a/a": "1", "a/b/a": "CANARY", "b/a": "2", "b/b/hidden": "CANARY", "b/c/a": "CANARY",
			}, append(variant(seed), withRules("full-access", "read:read", "view:view", "none:hidden", "none:/a/b/a", "none:/b/c/"))...)
			protected := func() files {
				all := snapshot(b.folder)
				maps.DeleteFunc(all, func(path, about string) bool { return b.Rules().Level(path, about[0] == '4') == rules.Write })
				return all
			}
			want := protected()
			b.mount()
			for range 60 {
				command := b.Begin(noLabel)
				for range 15 {
					_, do := d.operation()
					_ = do(b.mountPoint)
				}
				revealed := fmt.Sprint(snapshot(b.mountPoint))
				if d.IntN(8) == 0 {
					must(command.SetAside("test"))
				} else {
					must(command.Commit())
				}
				for range 4 {
					revealed += d.fileOperation(b)
				}
				changes := must(b.Agent().Changes())
				for _, commit := range must(b.Agent().Commits(3)) {
					changes = append(changes, commit.Changes...)
				}
				if revealed += must(b.Agent().Diff(changes)); strings.Contains(revealed, "CANARY") || strings.Contains(revealed, "hidden:") {
					t.Fatalf("revealed: %s", revealed)
				}
				pending, _ := b.changes()
				must(b.Apply(slices.DeleteFunc(pending, func(c fsguard.Change) bool { return c.State != fsguard.Pending || !b.config.Review })))
				equal(t, "the protected paths", protected(), want)
			}
		})
	}
}
