//go:build linux

package fsguard_test

import (
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
)

// hide is what the owner does in these tests: it makes a secret of a file's inode.
func hide(path string) string {
	return "mv $FOLDER/" + path + " $FOLDER/.env; echo -n CANARY | dd of=$FOLDER/.env conv=notrunc status=none\n"
}

func noCanary(t *testing.T, what, text string) {
	t.Helper()
	if strings.Contains(text, "CANARY") {
		t.Fatalf("%s holds the secret: %.100q", what, text)
	}
}

// secretStandsAlone checks that the secret has one name, and that the agent can read it nowhere.
func (b *bench) secretStandsAlone(t *testing.T) {
	t.Helper()
	equal(t, "the secret's links", b.owner("stat -c %h .env"), "1\n")
	for path, text := range regularFiles(t, b.FS()) {
		noCanary(t, path, text)
	}
}

func TestARenamedFileThatBecomesASecretStaysHidden(t *testing.T) {
	for name, script := range map[string]string{
		"read":            "mv d e; " + hide("d/a") + "cat e/a",
		"read again":      "mv d e; cat e/a; " + hide("d/a") + "dd if=e/a iflag=direct status=none",
		"copied up":       "mv d e; " + hide("d/a") + "echo more >> e/a; cat e/a",
		"renamed again":   "mv d e; " + hide("d/a") + "mv e/a f; cat f",
		"only committed":  "mv d e; " + hide("d/a"),
		"its parent hid":  "mv d e; mv $FOLDER/d $FOLDER/secrets; " + hide("secrets/a") + "cat e/a",
		"given two names": "mv d e; ln $FOLDER/d/a $FOLDER/t; " + hide("t") + "cat e/a; rm $FOLDER/d/a",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"d/a": "harmless", "d/b": "b"})
			command, out := b.start("set +e; " + script + "\ntrue")
			noCanary(t, "the output", out)
			must(command.Commit())
			b.secretStandsAlone(t)
			b.awaitWarning("moved and changed")
			equal(t, "the owner's file", b.owner("cat .env"), "CANARYss")
			equal(t, "the file beside it", b.owner("cat e/b"), "b")
		})
	}
}

func TestTheSizeOfSuchASecretStaysHidden(t *testing.T) {
	b := newBench(t, files{"d/a": "a"})
	command, _ := b.start("mv d e; " + hide("d/a"))
	equal(t, "the size", must(b.Stat("e/a")).Size(), 1)
	fails(t, errOf(fs.ReadFile(b.FS(), "e/a")), unix.ESTALE)
	must(command.Commit())
}

func TestSuchASecretIsNotSetAside(t *testing.T) {
	b := newBench(t, files{"d/a": "harmless", "d/b": "b"})
	command, _ := b.start("mv d e; " + hide("d/a"))
	equal(t, "the state", must(command.SetAside("it timed out")).State, fsguard.SetAside)
	equal(t, "copies of the secret", b.owner("grep -rl --exclude=journal CANARY $ROOT/state || true"), "")
}

func TestAFileThatBothSidesRenameBecomesTwo(t *testing.T) {
	b := newBench(t, files{"d/a": "harmless"})
	b.run("mv d e; mv $FOLDER/d/a $FOLDER/.env")
	b.owner("echo CANARY >> .env")
	b.secretStandsAlone(t)
	b.expect("cat e/a", "harmless")
}

func TestARenameCopiesNothingAndFollowsAnEditInPlace(t *testing.T) {
	b := newBench(t, files{"d/a": "old", "d/b": "b"})
	before := b.owner("stat -c %i d/b")
	command, _ := b.start("mv d e; echo -n new > $FOLDER/d/a")
	equal(t, "the renamed file", string(must(fs.ReadFile(b.FS(), "e/a"))), "new")
	must(command.Commit())
	equal(t, "the inode", b.owner("stat -c %i e/b"), before)
}

func TestAnOpenFileThatBecomesASecretStaysHidden(t *testing.T) {
	// It reads past the page cache, and then from the copy that a write makes.
	const reader = `python3 - <<'END'
import mmap, os, subprocess
def attempt(call):
    try: call()
    except OSError: pass
direct, plain = os.open("f", os.O_RDONLY | os.O_DIRECT), os.open("f", os.O_RDWR)
def show():
    page = mmap.mmap(-1, 4096)
    print(page[:os.preadv(direct, [page], 0)])
show()
subprocess.run(["bash", "-ec", """BETWEEN"""], check=True)
attempt(show)
attempt(lambda: os.pwrite(plain, b"!", 7))
attempt(show)
END`
	for name, test := range map[string]struct{ before, between string }{
		"the owner's":          {"", hide("f")},
		"committed":            {"echo -n harmless > new; mv new f", hide("f")},
		"renamed and landed":   {"mv g f", hide("f")},
		"removed by the agent": {"", "rm f; " + hide("f")},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"f": "harmless", "g": "harmless"})
			b.run(test.before)
			command, out := b.start(strings.Replace(reader, "BETWEEN", test.between, 1))
			if !strings.Contains(out, "harmless") {
				t.Fatalf("the file was never read: %s", out)
			}
			noCanary(t, "the output", out)
			must(command.Commit())
			equal(t, "the owner's file", b.owner("cat .env")[:6], "CANARY")
		})
	}
}

func TestAHeldLinkToACommittedFileThatBecomesASecretStaysHidden(t *testing.T) {
	b := newRepository(t, files{"a": "1"})
	b.run("echo -n harmless > .git/hooks/pre-commit; ln .git/hooks/pre-commit tool")
	b.owner(hide("tool"))
	content, _ := fs.ReadFile(b.FS(), ".git/hooks/pre-commit")
	noCanary(t, "the held name", string(content))
	b.run("true")
	b.secretStandsAlone(t)
}

func TestASharedFileThatIsHiddenDuringARestartStaysHidden(t *testing.T) {
	b := newBench(t, files{"tool": "harmless"})
	command, _ := b.start("mv tool moved")
	command.Keep()
	b.close()
	b.owner(hide("tool"))
	b.open()
	b.secretStandsAlone(t)
}

func TestASetAsideLinkToAnAppliedFileIsAFileOfItsOwn(t *testing.T) {
	b := newBench(t, nil)
	command, _ := b.start("echo -n harmless > a; ln a b")
	must(command.SetAside("it timed out"))
	all, _ := b.changes()
	must(b.Apply(all[:1]))
	b.owner(hide("a"))
	b.secretStandsAlone(t)
	b.applyAll()
	equal(t, "the other name", b.owner("cat b"), "harmless")
}
