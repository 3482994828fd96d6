//go:build linux

package fsguard_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// stateKiB returns the disk that the state uses beyond the folder's own files.
func (b *bench) stateKiB() int {
	return must(strconv.Atoi(strings.TrimSpace(b.owner("du -sk . $ROOT/state | tail -1 | cut -f1"))))
}

func TestARenameChmodOrTouchCopiesNothing(t *testing.T) {
	for name, options := range map[string][]option{"auto": nil, "review": {review}} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"pack": strings.Repeat("x", 900<<10)}, options...)
			inode := b.owner("touch -d @5 pack; stat -c %i pack")
			for _, step := range [][2]string{
				{"touch -d @77 pack", "pack 644 77\n"},
				{"chmod 600 pack", "pack 600 77\n"},
				{"mv pack moved", "moved 600 77\n"},
				{"chmod 640 moved", "moved 640 77\n"},
				{"touch -d @88 moved; mv moved last; chmod 755 last", "last 755 88\n"},
			} {
				const describe = "stat -c '%n %a %Y' *"
				before := b.owner(describe)
				command, seen := b.start(step[0] + "; " + describe)
				equal(t, "the workspace", seen, step[1])
				equal(t, "the folder meanwhile", b.owner(describe), before)
				uncommitted := b.stateKiB()
				must(command.Commit())
				b.applyAll()
				equal(t, "the folder", b.owner(describe+"; stat -c %i *"), step[1]+inode)
				if used := max(uncommitted, b.stateKiB()); used > 400 {
					t.Fatalf("%s: the state takes %d KiB", step[0], used)
				}
			}
			for range 5 {
				must(b.Owner().Undo(fsguard.Selection{}))
			}
			equal(t, "after undo", b.owner("stat -c '%n %a' *; stat -c %i pack"), "pack 644\n"+inode)
		})
	}
}

func TestATouchStoresNothingWithStateElsewhere(t *testing.T) {
	b := newBench(t, files{"pack": strings.Repeat("x", 900<<10)}, onTmpfs("state", "8m"))
	inode := b.owner("stat -c %i pack")
	b.run("touch -d @77 pack; chmod 600 pack")
	equal(t, "the file", b.owner("stat -c '%a %Y %i' pack"), "600 77 "+inode)
	equal(t, "the state is small", b.stateKiB() < 100, true)
}

func TestATouchedFileCanBeWrittenAndOutlastsARestart(t *testing.T) {
	b := newBench(t, files{"a": "1\n-\n2\n", "b": "old"}, review)
	b.run("touch -d @77 a b; chmod 755 a b")
	b.restart()
	b.expect("stat -c '%a %Y' a", "755 77\n")
	b.owner("sed -i s/1/owner/ a; echo -n owner >b")
	b.expect("printf '1\\n-\\nagent\\n' | dd of=a conv=notrunc status=none; find a -mmin -5", "a\n")
	b.holds(files{"a": "owner\n-\n2\n", "b": "owner"})
	b.applyAll()
	b.holds(files{"a": "owner\n-\nagent\n", "b": "owner"})
	equal(t, "the modes", b.owner("stat -c %a a b"), "755\n755\n")
}

func TestATouchedFileThatBecomesASecretStaysHidden(t *testing.T) {
	for _, first := range []string{"touch f", "chmod 755 f", "mv f g"} {
		b := newBench(t, files{"f": "harmless"}, review)
		b.run(first)
		b.owner(hide("f"))
		command, out := b.start("cat f g 2>&1 || true")
		noCanary(t, "the output", out)
		must(command.Commit())
		b.applyAll()
		b.secretStandsAlone(t)
		equal(t, "the secret's mode", b.owner("stat -c %a .env"), "644\n")
	}
}

func TestHolesStayHoles(t *testing.T) {
	for name, options := range map[string][]option{"together": nil, "apart": {onTmpfs("state", "4m")}} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil, options...)
			b.owner("echo start >disk.img; truncate -s 200M disk.img")
			const describe = "head -c 5 disk.img; stat -c ' %s' disk.img; du -m disk.img"
			b.run("echo -n START | dd of=disk.img conv=notrunc status=none")
			equal(t, "written", b.owner(describe), "START 209715200\n1\tdisk.img\n")
			must(b.Owner().Undo(fsguard.Selection{}))
			equal(t, "restored", b.owner(describe), "start 209715200\n1\tdisk.img\n")
		})
	}
}

func TestEditsAreUndoneOneByOneThoughEachUndoSetsTheTime(t *testing.T) {
	b := newBench(t, files{"large": strings.Repeat("x", 2<<20)})
	before := b.owner("touch -d @5 large; cksum large")
	for _, word := range list("one", "two") {
		b.run("echo " + word + " | dd of=large conv=notrunc status=none")
	}
	b.owner("touch built")
	must(b.Owner().Undo(fsguard.Selection{}))
	must(b.Agent().Undo(fsguard.Selection{}))
	equal(t, "the file", b.owner("test large -nt built; cksum large"), before)
}

func TestAnEditFollowsARenameBack(t *testing.T) {
	b := newBench(t, files{"a": "1\n-\n2\n"})
	b.run("sed -i s/1/agent/ a")
	b.run("mv a b")
	b.save("b", "agent\n-\nowner\n")
	must(b.Owner().Undo(fsguard.Selection{Since: time.Unix(1, 0)}))
	b.holds(files{"a": "1\n-\nowner\n"})
}

func TestAnUndoOfIgnoredOutputNamesTheLatestSource(t *testing.T) {
	b := newRepository(t, files{".gitignore": ".cache\n", "a": "1"})
	edit := b.run("echo 2 >a").Commit
	b.run("mkdir .cache; echo x >.cache/run")
	notes := strings.Join(must(b.Agent().Undo(fsguard.Selection{})).Notes, " ")
	if want := "changed source is " + edit + ` ("echo 2 >a")`; !strings.Contains(notes, want) {
		t.Fatalf("%q lacks %q", notes, want)
	}
	notes = strings.Join(must(b.Agent().Undo(fsguard.Selection{})).Notes, " ")
	equal(t, "the notes", notes, "")
}

func TestLimitsAreRememberedAndAnUndoSaysWhatIsMissing(t *testing.T) {
	large := strings.Repeat("x", 300<<10)
	b := newBench(t, files{"node_modules/a": large, "thesis": large})
	check(t, b.SetHistoryLimits(200<<10, 0))
	b.restart()
	removed := b.run("rm -rf *").Commit
	b.write("note", "oops")
	b.awaitWarning("only copies")
	b.restart() // which finishes the dropping
	outcome := must(b.Owner().Undo(fsguard.Selection{Commit: removed}))
	equal(t, "missing", outcome.Missing, list("node_modules/a"))
	equal(t, "it says so", strings.Contains(outcome.Incomplete, "node_modules/a"), true)
	b.holds(files{"thesis": large, "note": "oops"})
}

func TestAWorkspaceThatIsHeldStillDropsNothing(t *testing.T) {
	b := newBench(t, nil)
	b.owner("mkdir node_modules; cd node_modules; seq 1000 | split -l 1")
	b.run("rm -r node_modules")
	check(t, b.SetHistoryLimits(200<<10, 0))
	kept := func() int { return len(must(filepath.Glob(b.config.HistoryDir + "/commits/*/*node_modules*"))) }
	b.write("note", "this commit begins the dropping")
	check(t, b.HoldStill(func() error {
		before := kept()
		time.Sleep(200 * time.Millisecond)
		equal(t, "the kept files", kept(), before)
		return nil
	}))
	testenv.Eventually(t, "the files are dropped", func() bool { return kept() < 100 })
}

func TestNewFilesFollowTheUmask(t *testing.T) {
	b := newBench(t, nil)
	defer unix.Umask(unix.Umask(0o002))
	b.write("dir/written", "x")
	b.run("echo >made")
	equal(t, "the modes", b.owner("stat -c %a dir dir/written made"), "775\n664\n664\n")
}
