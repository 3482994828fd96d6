//go:build linux

package fsguard_test

import (
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
)

// refused runs scripts on the mount, each of which must fail and change nothing.
func (b *bench) refused(scripts ...string) {
	b.t.Helper()
	for _, script := range scripts {
		equal(b.t, script, b.run("if ("+script+"); then exit 1; fi"), fsguard.Outcome{})
	}
}

func TestHiddenFilesAreAbsentByEveryRoute(t *testing.T) {
	b := newBench(t, files{
		".env": "CANARY", "a/.env": "CANARY", "a/b/c/.env": "CANARY", "secrets/k": "CANARY", "a/b/secrets/k": "CANARY", "a/ok": "fine",
	}, withRules("full-access", "none:**/.env", "none:**/secrets/**"))
	b.expect("grep -r CANARY . || find . | sort", ".\n./a\n./a/b\n./a/b/c\n./a/ok\n")
	b.shows(files{"a/ok": "fine"})
	equal(t, "entries", len(must(b.ReadDir("a/b/c"))), 0)
	for _, path := range list(".env", "a/b/c/.env", "secrets", "secrets/k", "secrets/k/x") {
		fails(t, errOf(b.Lstat(path)), fs.ErrNotExist)
		fails(t, errOf(b.Open(path)), fs.ErrNotExist)
		fails(t, errOf(b.Remove(noLabel, path, true)), fs.ErrNotExist)
		fails(t, errOf(b.Rename(noLabel, path, "out")), fs.ErrNotExist)
		fails(t, errOf(b.Rename(noLabel, "a/ok", path)), unix.EACCES)
	}
	fails(t, errOf(b.Rename(noLabel, "a", "z")), unix.EACCES)
	fails(t, errOf(b.Remove(noLabel, "a", true)), unix.EACCES)
	b.refused("cat .env", "ln .env x", "mv a z", "mv a/b z", "rmdir a/b/c", "mv a/ok .env", "mkdir secrets", "ln -s ok a/.env", "ln a/ok a/b/.env", "mkdir .towline-commit")
	b.expect("touch .env a/b/.env 2>&1 | grep -c 'Permission denied' || true", "2\n")
	b.awaitEvent("the refusal is reported", func(e fsguard.Event) bool { return e.Refused == "a/b/.env" })
}

func TestTheOwnersHardLinkToAHiddenFileIsRefused(t *testing.T) {
	b := newBench(t, files{".env": "CANARY", "secrets/late": "CANARY", "plain": "fine"})
	b.owner("ln .env alias; ln plain twin")
	b.expect("cat twin; mv twin moved", "fine")
	b.owner("ln secrets/late later")
	for _, name := range list("alias", "later") {
		b.expect(strings.ReplaceAll(`for try in 'cat F' 'mv F new' 'ln F new' 'rm F' 'truncate -s1 F'; do if $try 2> /dev/null; then echo $try; fi; done`, "F", name), "")
		fails(t, errOf(b.Open(name)), fs.ErrPermission)
		fails(t, errOf(b.Write(noLabel, name, strings.NewReader("x"), fsguard.WriteOptions{})), fs.ErrPermission)
	}
	b.awaitWarning(`"alias" is a hard link to ".env"`)
	b.owner("mv .env public")
	b.expect("cat alias moved", "CANARYfine")
}

func TestRulesBindFilesThatAppearLater(t *testing.T) {
	b := newBench(t, files{"d/f": "f"})
	b.expect(`ls d; mv d e; echo CANARY | tee $FOLDER/late.key > $FOLDER/d/late.key
		cat late.key e/late.key d/late.key 2>/dev/null || touch new.key 2>/dev/null || ls . e`, "f\n.:\ne\n\ne:\nf\n")
	b.holds(files{"late.key": "CANARY\n", "d/late.key": "CANARY\n", "e/f": "f"})
}

func TestViewAndReadLevels(t *testing.T) {
	content := files{"view": "CANARY", "read": "text", "d/read": "text", "w": "w"}
	b := newBench(t, content, withRules("full-access", "view:view", "read:read"))
	b.owner("ln read alias")
	content["alias"] = "text"
	b.expect("stat -c '%a %s' view read; cat read", "0 6\n444 4\ntext")
	b.refused("cat view", "cp view x", "mv view x", "ln view x", "chmod 644 view", "chmod 644 read", "echo > read", "truncate -s0 read",
		"touch read", "rm -f read", "mv read x", "mv -f w read", "ln read x", "mv d e", "rm -rf d", "fallocate -l 9 read")
	equal(t, "listed", must(b.ReadDir("."))[3].Level, rules.View)
	fails(t, errOf(b.Edit(noLabel, "read", nil)), unix.EACCES)
	b.holds(content)

	b.expect("cat read alias; echo -n more >> alias; cat read alias", "texttexttexttextmore")
	content["alias"] = "textmore"
	b.holds(content)
}

func TestWritableIslandInAReadOnlyFolder(t *testing.T) {
	b := newBench(t, files{"src/f": "f"}, withRules("read-only", "write:/build/out/**"))
	b.refused("touch new", "mkdir other", "touch src/new", "chmod 700 src")
	b.run("mkdir -p build/out; cat src/f > build/out/f")
	b.refused("touch build/f", "mv build/out/f f")
	b.holds(files{"src/f": "f", "build/out/f": "f"})
}

func TestTightenedRulesBindPendingChanges(t *testing.T) {
	b := newBench(t, files{"f": "owner"}, review)
	b.write("f", "agent")
	b.config.Review = false
	withRules("full-access", "none:f")(b)
	b.restart()
	equal(t, "committed", b.run("touch other").Changed, list("other"))
	b.hasChanges("held modified f")
	equal(t, "the agent's changes", must(b.Agent().Changes()), nil)
	equal(t, "the agent's diff", must(b.Agent().Diff([]fsguard.Change{{Path: "f", State: fsguard.Pending}})), "")
}

func TestCommitStaysInsideAndDropsSetuid(t *testing.T) {
	b := newBench(t, files{"d/f": "f", "../outside/f": "safe"})
	b.run("echo x > tool; chmod 6755 tool; echo agent > d/f; echo new > d/new; rm -r $FOLDER/d; ln -s ../outside $FOLDER/d")
	equal(t, "the host", b.owner("stat -c %a tool; ls ../outside; cat ../outside/f"), "755\nf\nsafe")
	if _, lines := b.changes(); !strings.Contains(strings.Join(lines, "\n"), "set_aside added d/new") {
		t.Fatal(lines)
	}
}

func TestSwappedLinksNeverLeadOutside(t *testing.T) {
	b := newBench(t, files{"d/f": "fine", "secrets/f": "CANARY", "../outside/f": "CANARY"})
	b.owner("ln -s ../outside out; ln -s secrets in")
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
				_ = unix.Renameat2(unix.AT_FDCWD, b.folder+"/d", unix.AT_FDCWD, b.folder+list("/out", "/in")[i%2], unix.RENAME_EXCHANGE)
			}
		}
	}()
	defer func() { close(stop); <-stopped }()
	for range 2000 {
		if content, _ := fs.ReadFile(b.FS(), "d/f"); string(content) == "CANARY" {
			t.Fatal("read through a swapped link")
		}
	}
	b.expect(`for i in {1..500}; do x=; read -r x 2>/dev/null < d/f || true; test "$x" != CANARY; done`, "")
}
