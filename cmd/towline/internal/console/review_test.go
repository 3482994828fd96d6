//go:build linux

package console

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

const gitAs = "git -c user.name=Agent -c user.email=agent@example.com "

func startReview(t *testing.T, files map[string]string) *rig {
	t.Helper()
	t.Parallel()
	return start(t, daemon.Config{Commit: daemon.CommitReview}, files)
}

// run has the agent run a command to its end, as part of a task.
func (r *rig) run(task, cmd string) {
	r.t.Helper()
	res := r.send(protocol.Request{Type: protocol.OpExec, Cmd: cmd, Task: task, Timeout: slowPatience.Seconds()})()
	if !res.OK || res.ExitCode == nil || *res.ExitCode != 0 {
		r.t.Fatalf("%s: %s %s", cmd, res.Message, res.Stderr)
	}
}

// owner runs a script in the folder, and returns its output.
func (r *rig) owner(script string) string {
	r.t.Helper()
	testenv.Need(r.t, "git")
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = r.folder
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

func (r *rig) openReview() {
	r.t.Helper()
	r.link += "#changes"
	r.open()
	r.see("#task", "file")
}

// card selects the card of a path, and node its line in the tree.
func card(name string) string { return fmt.Sprintf(`.file:has(> .head > .title[title=%q])`, name) }
func node(name string) string {
	return fmt.Sprintf(`#review-tree .node:is([title=%q], [title=%q])`, name, "Review only "+name)
}

func (r *rig) discard(within string) {
	r.t.Helper()
	r.click(within + " .discard")
	r.click("dialog .confirm")
}

// holds checks the folder's files, given as names and contents in turn. "" means that there is none.
func (r *rig) holds(pairs ...string) {
	r.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		_, err := os.Lstat(filepath.Join(r.folder, pairs[i]))
		if got, want := r.read(pairs[i]), pairs[i+1]; got != want || want == "" && err == nil {
			r.t.Fatalf("%s holds %q, not %q; the page shows:\n%s", pairs[i], got, want, r.text("body"))
		}
	}
}

func TestReviewPutsSourceOnTheFirstScreen(t *testing.T) {
	r := startReview(t, map[string]string{"src/a.ts": "one\n", "src/b.ts": "one\n"})
	r.run("install", `mkdir -p node_modules/x; for i in $(seq 3000); do echo module $i >node_modules/x/f$i.js; done`)
	r.run("install", `echo two >src/a.ts; echo three >src/b.ts; echo new >z.ts`)
	r.openReview()
	const onScreen = `[...document.querySelectorAll(".file:has(.line.added)")]
		.filter((e) => e.getBoundingClientRect().bottom < innerHeight)
		.map((e) => e.querySelector(".title").title).join()`
	r.until("the source is on screen", func() bool { return evaluate[string](r, onScreen) == "src/a.ts,src/b.ts,z.ts" })
	if elements := r.count("#changes *"); elements > 400 {
		t.Errorf("the view has %d elements", elements)
	}
	r.see(card("node_modules/"), "3,000 files")
	const fetched = `performance.getEntriesByType("resource").filter(({ name }) => name.includes("/api/"))
		.reduce((bytes, call) => bytes + call.decodedBodySize, 0)`
	if bytes := evaluate[int](r, fetched); bytes == 0 || bytes > 20_000 {
		t.Errorf("opening it fetched %d bytes", bytes)
	}

	r.do(chromedp.KeyEvent("/"), chromedp.KeyEvent("f2999"))
	r.see("#task", "0 files, and 1 folded")
	r.click("#task .apply")
	r.told("Applied")
	if got := r.owner("find node_modules -type f"); got != "node_modules/x/f2999.js\n" {
		t.Errorf("applying what the filter left landed %.200q", got)
	}
	r.holds("src/a.ts", "one\n")

	r.click("#task .all")
	r.click(node("node_modules/"))
	r.click(card("node_modules/x/f1.js") + " .title")
	r.see(card("node_modules/x/f1.js")+" .line.added", "module 1")
	r.discard(card("node_modules/"))
	r.told("Discarded node_modules/")
	r.click("#task .apply")
	r.told("Applied 3 files.")
	r.holds("node_modules/x/f1.js", "", "node_modules/x/f2999.js", "module 2999\n", "z.ts", "new\n")
}

func TestReviewAppliesAFoldOnlyAsItWasListed(t *testing.T) {
	r := startReview(t, map[string]string{".gitignore": "dist/\n"})
	const build = `mkdir -p dist/js; for i in $(seq 9); do echo %s >dist/js/$i; done`
	r.run("t", fmt.Sprintf(build, "old"))
	r.run("t", `echo edited >dist/js/by-hand; echo a >a`)
	r.openReview()
	r.run("t", fmt.Sprintf(build, "new"))
	r.click("#task .apply")
	r.see(card("dist/"), "has changed again")
	r.holds("a", "", "dist", "")

	r.click("#refresh")
	r.until("it is refreshed", func() bool { return !strings.Contains(r.text(card("dist/")), "changed again") })
	r.discard(card("dist/"))
	r.told("Discarded dist/")
	r.click("#task .apply")
	r.told("Applied 2 files")
	r.holds("dist/js/by-hand", "edited\n", "dist/js/1", "")
	r.see("#tasks", "applied")
}

func TestReviewUndoesNothingNewerThanItself(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, map[string]string{"a": "1\n2\n3\n"})
	r.run("t", `sed -i s/1/shown/ a`)
	r.openReview()
	r.run("t", `sed -i s/3/unseen/ a; echo unseen >b`)
	r.click("#task .undo")
	r.told("Undid a")
	r.holds("a", "1\n2\nunseen\n", "b", "unseen\n")
}

func TestReviewReachesAnyOfManySourceFiles(t *testing.T) {
	r := startReview(t, nil)
	r.run("t", `mkdir many; for i in $(seq 100 299); do echo $i >many/$i; done; seq 1000 >z`)
	r.openReview()
	r.click("#review-tree .twisty")
	r.click(node("many/180"))
	r.see(".file:focus .line.added", "180")
	r.do(chromedp.KeyEvent("k"))
	r.see(".file:focus .title", "179")
	r.click(node("z"))
	r.see(card("z")+" .rest", "600 changed lines left")
	r.click(card("z") + " .rest")
	r.click(card("z") + " .rest")
	r.see(card("z")+" .line:last-child", "1000")
}

func TestReviewActsOnWholeDirectories(t *testing.T) {
	r := startReview(t, map[string]string{"old/a": "first\n", "old/deep/b": "second\n"})
	r.run("t", `mkdir -p dist/js lib/in; for i in $(seq 300); do echo $i >dist/js/$i; done
		echo x >lib/x; echo y >lib/in/y; rm -r old; echo kept >kept`)
	r.openReview()
	r.click(node("dist/js/"))
	r.see("#task", "300 files")
	r.discard("#task")
	r.told("Discarded 300 files")

	r.click(node("lib/"))
	r.click("#task .apply")
	r.told("Applied 2 files")
	r.holds("lib/in/y", "y\n", "kept", "", "old/a", "first\n")
	r.click("#task .undo")
	r.told("Undid 2 files")
	r.holds("lib", "")
	r.click("#task .redo")
	r.told("Redid 2 files")

	r.click(node("old/"))
	r.click("#task .apply")
	r.told("Applied 2 files")
	r.holds("old", "")
	r.click("#task .all")
	r.click("#task .apply")
	r.told("Applied kept")
	r.holds("dist", "", "lib/x", "x\n", "kept", "kept\n")
	r.see("#tasks", "applied")
}

func TestReviewDiscardsNothingThatItDidNotList(t *testing.T) {
	r := startReview(t, nil)
	r.run("t", `mkdir new; echo 1 >new/a; echo 2 >new/b; echo 3 >new/c`)
	r.openReview()
	r.run("t", `echo unseen >new/unseen`)
	r.discard(card("new/a"))
	r.told("Discarded new/a")
	r.discard("#task")
	r.told("Discarded 2 files")
	r.click("#refresh")
	r.click(card("new/unseen") + " .apply")
	r.told("Applied")
	r.holds("new/b", "", "new/unseen", "unseen\n")
}

func TestReviewAppliesOnlyWhatItListed(t *testing.T) {
	r := startReview(t, map[string]string{"a": "one\n"})
	r.run("other", `echo other >other`)
	r.run("t", `echo shown >a; echo b >b; echo c >$'caf\xe9<b>'`)
	r.openReview()
	r.click(card("a") + " .viewed input")
	r.see("#progress", "1 of 3 viewed")

	r.run("t", `echo swapped >a; echo later >later`)
	r.see("#freshness", "newer changes")
	r.click(card("b") + " .apply")
	r.told("Applied b")
	r.click("#tab-timeline")
	r.click("#tab-changes")
	r.click(`#tasks [title="other"]`)
	r.see("#task", "other")
	r.click(`#tasks [title="t"]`)
	r.see(card("a"), "has changed again")
	r.click("#task .apply")
	r.told("no longer the one that was shown")
	r.holds("a", "one\n", "b", "b\n", "later", "", "caf\xe9<b>", "")

	r.click("#refresh")
	r.see(card("a")+" .line.added", "swapped")
	r.see("#progress", "0 of 4 viewed")
	r.see(".title", `caf\xe9<b>`)
	r.run("t", `echo unseen >unseen`)
	r.click("#task .apply")
	r.told("Applied 3 files")
	r.holds("a", "swapped\n", "later", "later\n", "caf\xe9<b>", "c\n", "unseen", "", "other", "")
}

func TestReviewUndoesAndRedoes(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, map[string]string{"a": "one\n", "from": "1\n2\n3\n4\n"})
	for i := range 52 {
		req := protocol.Request{Type: protocol.OpWrite, Path: fmt.Sprint("n", i), Task: fmt.Sprint("early-", i)}
		r.send(req)()
	}
	r.run("tidy", `echo two >a`)
	r.run("tidy", `echo three >a; mv from to`)
	r.openReview()
	r.see(card("to"), "Renamed from from")
	if got := r.text(card("a") + " .line pre"); got != "one\nthree" || r.count(".file") != 2 {
		t.Errorf("the net change is %q, in %d files", got, r.count(".file"))
	}
	r.see(".commands", "echo three >a; mv from to")

	r.click(card("to") + " .undo")
	r.told("Undid to")
	r.holds("from", "1\n2\n3\n4\n", "to", "", "a", "three\n")
	if r.count(card("to")+" .undo") > 0 {
		t.Error("an undone file still offers Undo")
	}
	r.click("#task .undo")
	r.told("Undid a")
	r.holds("a", "one\n")
	r.click("#task .redo")
	r.told("Redid 2 files")
	r.holds("from", "", "to", "1\n2\n3\n4\n", "a", "three\n")

	r.see("#tasks .more", "23 tasks")
	// A listing from before the click may be answered after it.
	evaluate[bool](r, `(() => {
		const send = window.fetch, released = new Promise((release) => (window.release = release));
		window.fetch = async (url, options) => {
			const response = await send(url, options);
			if (JSON.parse(options.body).limit !== 30) return response;
			const listing = await response.json();
			window.held = true;
			return { ok: true, json: () => released.then(() => listing) };
		};
		return true;
	})()`)
	r.click("#refresh")
	r.until("the short listing is on its way", func() bool { return evaluate[bool](r, `"held" in window`) })
	r.click("#tasks .more")
	r.see("#tasks", "early-0")
	evaluate[bool](r, `window.release() ?? true`)
	r.until("it is refreshed", func() bool { return r.count("#refresh[aria-busy]") == 0 })
	if r.count("#tasks .more") > 0 {
		t.Fatal("a late listing took the older tasks away")
	}
	r.click(`#tasks [title="early-0"]`)
	r.see(".title", "n0")
}

func TestReviewUndoesCommitsFromBeforeTasks(t *testing.T) {
	t.Parallel()
	r := start(t, daemon.Config{}, map[string]string{"a": "one\n"})
	for _, content := range []string{"two\n", "three\n"} {
		_, err := r.daemon.Workspace().Write(fsguard.Label{}, "a", strings.NewReader(content), fsguard.WriteOptions{})
		must(t, err)
	}
	r.openReview()
	r.click("#task .undo")
	r.told("Undid a")
	r.holds("a", "one\n")
	r.click("#task .redo")
	r.told("Redid a")
	r.holds("a", "three\n")
}

func TestReviewShowsGitAsRefsAndCommits(t *testing.T) {
	r := startReview(t, map[string]string{"a": "one\n"})
	r.owner("git init -qb main; git add -A; " + gitAs + "commit -qm base")
	r.run("t", `git switch -qc feature; echo two >a; echo oops >unwanted; git add -A`)
	r.run("t", gitAs+"commit -qm 'Count to two'")
	r.run("t", `echo 'exit 0' >.git/hooks/pre-push`)
	r.openReview()
	r.see(".git .refs", "feature")
	r.see(".git .commits", "Count to two")
	r.see("section.held", "Held because")
	if got := r.text(".title"); strings.Count(got, ".git") != 2 {
		t.Errorf("git's own files have rows: %s", got)
	}

	r.discard(card("unwanted"))
	r.see("#notes", "unwanted")
	r.see("#notes", "commit")
	r.click(card(".git") + " .apply")
	r.told("Applied git")
	if got := r.owner("git fsck --no-dangling; git log -1 --format=%s feature"); got != "Count to two\n" {
		t.Errorf("after git's row alone the repository says %q", got)
	}
	r.click("#task .apply")
	r.told("Applied a")
	r.holds("a", "two\n", ".git/hooks/pre-push", "")
}

func TestReviewOffersThreeWaysOutOfAClash(t *testing.T) {
	r := startReview(t, map[string]string{"mine": "base\n", "theirs": "base\n", "left": "base\n"})
	r.run("t", `for f in mine theirs left calm; do echo agent >$f; done`)
	r.owner(`for f in mine theirs; do echo owner >$f; done`)
	r.openReview()
	r.see(card("theirs")+" :is(h3, .line.added pre)", "Your change\nowner\nThe agent's change\nagent")
	r.save("left", "owner\n")
	r.click("#task .apply")
	r.see("section.clash", "left")
	r.holds("calm", "agent\n", "left", "owner\n")

	r.click(card("left") + " .leave")
	r.click(card("mine") + " .mine")
	r.click("dialog .confirm")
	r.told("Discarded mine")
	r.save("theirs", "owner again\n")
	r.click(card("theirs") + " .overwrite")
	r.see(card("theirs"), "owner again")
	r.holds("theirs", "owner again\n")
	r.click(card("theirs") + " .overwrite")
	r.see("section.conflict .line.added", "owner again")
	r.holds("mine", "owner\n", "theirs", "agent\n", "left", "owner\n")
	r.see("section.clash", "left")

	r.save("theirs", "edited since\n")
	r.click("section.conflict .apply")
	r.see("section.conflict .line.deleted", "edited since")
	r.holds("theirs", "edited since\n")

	// A second copy of the same file is the newer, and so the one that stays.
	r.run("t", `echo again >theirs`)
	r.save("theirs", "newer\n")
	r.click("#refresh")
	r.click(card("theirs") + " .overwrite")
	r.click("section.conflict .heading .apply")
	r.told("Restored")
	r.holds("theirs", "newer\n")
}

func TestReviewNamesWhatWasSetAside(t *testing.T) {
	r := startReview(t, map[string]string{"both": "base\n"})
	r.run("t", `echo pending >>both`)
	const cmd = "echo half >>both; echo halfway; sleep 600"
	result := r.send(protocol.Request{Type: protocol.OpExec, Task: "t", Cmd: cmd})
	r.open()
	r.see(".output", "halfway")
	r.click(".stop")
	result()
	r.click("#tab-changes")
	r.see("section.set_aside .heading", cmd)
	r.click("#task .apply")
	r.told("Applied both")
	r.holds("both", "base\npending\n")
	r.click("section.set_aside .apply")
	r.until("both have landed", func() bool { return r.read("both") == "base\npending\nhalf\n" })
}

func TestReviewDrawsTruthfulDiffs(t *testing.T) {
	long := "packages/frontend/components/navigation/SidebarItem.tsx"
	r := startReview(t, map[string]string{
		"crlf": "one\r\ntwo\r\n", "mixed": "one\r\ntwo\r\n", "link": "text\n", "nul.c": "int a;\n", "secret": "no\n",
		"words.js": "function f() {\n" + strings.Repeat("  step();\n", 20) + "  return total + 1;\n}\n", long: "a\n",
	})
	r.run("t", `printf 'one\r\n2\r\n' >crlf; echo three >>mixed; ln -sf secret link; printf 'int b; //\0\n' >>nul.c
		sed -i 's/total/sum/' words.js; echo b >`+long)
	r.openReview()
	for name, want := range map[string]string{
		"crlf": "one\ntwo\n2", "mixed": "one\ntwo\nthreeLF", "link": "text", "nul.c": "int a;\nint b; //\\x00",
	} {
		r.click(node(name))
		r.until(name+" shows its lines", func() bool { return r.text(card(name)+" .line pre") == want })
	}
	r.see(card("link"), `symbolic link to "secret"`)

	r.click(node("words.js"))
	r.see(card("words.js")+" em", "total\nsum")
	r.see(card("words.js")+" .unfold", "18 unchanged lines\nfunction f() {")
	r.do(chromedp.KeyEvent("s"))
	r.see(card("words.js")+" .line:has(.deleted):has(.added)", "22\n  return total + 1;\n22\n  return sum + 1;")
	r.click(card("words.js") + " .unfold")
	if lines := r.count(card("words.js") + " .line"); lines != 23 {
		t.Errorf("unfolded, the file has %d lines", lines)
	}

	r.do(chromedp.EmulateViewport(360, 640))
	r.until("the diffs are unified", func() bool { return r.count(".diff.split") == 0 })
	height := evaluate[float64](r, `document.querySelector(%s).offsetHeight`, card(long)+" .path")
	spare := evaluate[int](r, `innerWidth - document.getElementById("review").scrollWidth`)
	if height > 45 || spare < 0 {
		t.Errorf("on a phone the path is %v pixels high, and the view has %d to spare", height, spare)
	}
}

func TestReviewByKeyboard(t *testing.T) {
	r := startReview(t, nil)
	r.run("t", `echo 1 >a; echo 2 >b; echo 3 >c`)
	r.openReview()
	for _, step := range []struct{ key, focused string }{
		{"j", "a"}, {"j", "b"}, {"v", "c"}, {"k", "b"}, {"k", "a"}, {"n", "c"},
	} {
		r.do(chromedp.KeyEvent(step.key))
		if got := r.text(".file:focus .title"); got != step.focused {
			t.Fatalf("%s leads to %q, not %q", step.key, got, step.focused)
		}
	}
	r.do(chromedp.KeyEvent(strings.Repeat(kb.Tab, 4) + kb.Enter))
	r.told("Applied c")
	r.holds("a", "", "c", "3\n")
	r.see(".file:focus .title", "c")

	r.do(chromedp.Reload())
	r.see("#progress", "1 of 3 viewed")
	r.see(".seen", "b")
}

func TestAListOfEmptyChangesIsNotBuilt(t *testing.T) {
	for _, key := range []string{"{},", "null,", "1,"} {
		var a chosenChanges
		err := json.Unmarshal([]byte(`{"changes":[`+strings.Repeat(key, 10_000)+`{}]}`), &a)
		if err == nil || len(a.Changes) > 1 {
			t.Errorf("%s gave %d changes: %v", key, len(a.Changes), err)
		}
	}
}
