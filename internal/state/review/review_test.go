//go:build linux

package review

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/audit"
)

// project is a workspace, with the means to act in it as the agent and as the owner.
type project struct {
	*testing.T
	Source
	config    fsguard.Config
	workspace *fsguard.Workspace
}

func newProject(t *testing.T, reviewMode bool, files map[string]string) *project {
	t.Parallel()
	state := t.TempDir()
	p := &project{T: t, config: fsguard.Config{
		Folder: t.TempDir(), StateDir: state + "/session", HistoryDir: state + "/history", Review: reviewMode,
	}}
	p.Log = state + "/audit"
	for name, content := range files {
		p.save(name, content)
	}
	p.start()
	t.Cleanup(func() { p.check(p.workspace.Close()) })
	return p
}

func (p *project) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) start() {
	workspace, err := fsguard.Open(p.config)
	p.check(err)
	p.workspace, p.Ledger = workspace, workspace.Owner()
}

func (p *project) restart() {
	p.check(p.workspace.Close())
	p.start()
}

// save is the owner's.
func (p *project) save(name, content string) {
	full := filepath.Join(p.config.Folder, name)
	p.check(os.MkdirAll(filepath.Dir(full), 0o755))
	p.check(os.WriteFile(full, []byte(content), 0o644))
	if p.workspace != nil {
		p.workspace.Refresh()
	}
}

// write is the agent's, by way of the given request.
func (p *project) write(task, request, name, content string) {
	p.Helper()
	label := fsguard.Label{Task: task, Summary: request}
	_, err := p.workspace.Write(label, name, strings.NewReader(content), fsguard.WriteOptions{})
	p.check(err)
}

func (p *project) edit(task, name, content string) {
	p.Helper()
	p.write(task, "fs.write "+name, name, content)
}

func (p *project) remove(task, name string) {
	p.Helper()
	_, err := p.workspace.Remove(fsguard.Label{Task: task, Summary: "fs.remove " + name}, name, true)
	p.check(err)
}

func (p *project) open(q Query) *Review {
	p.Helper()
	review, err := p.Open(q)
	p.check(err)
	return review
}

// want compares a part's rows, each in a line, with those expected.
func (p *project) want(part Part, rows ...string) {
	p.Helper()
	var got []string
	for _, f := range slices.Concat(part.Files, part.Held) {
		got = append(got, fmt.Sprintf("%s %s %s +%d -%d", f.State, f.Kind, f.name(), f.Added, f.Removed))
	}
	for _, f := range part.Folds {
		got = append(got, fmt.Sprintf("%s %s %s %d", f.State, f.Why, f.Path, f.Added+f.Modified+f.Deleted))
	}
	if !slices.Equal(got, rows) {
		p.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(rows, "\n  "))
	}
}

func numbered(from, to int) string {
	var lines strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintln(&lines, "line", i)
	}
	return lines.String()
}

func TestNetChangeLeavesOutWhatOthersDidInBetween(t *testing.T) {
	p := newProject(t, false, map[string]string{"a": numbered(1, 20), "back": "same\n"})
	p.edit("t", "a", "first\n"+numbered(2, 20))
	p.save("a", "first\n"+numbered(2, 19)+"the owner's\n")
	p.edit("t", "a", "second\n"+numbered(2, 19)+"the owner's\n")
	p.edit("t", "back", "other\n")
	p.edit("t", "back", "same\n")
	p.edit("t", "scratch/x", "x\n")
	p.remove("t", "scratch")
	review := p.open(Query{})
	p.want(review.Part, "committed modified a +1 -1")
	if want := "@@ -1,4 +1,4 @@\n-line 1\n+second\n line 2\n line 3\n line 4\n"; review.Files[0].Hunks != want {
		t.Errorf("got %q, want %q", review.Files[0].Hunks, want)
	}

	p.edit("other", "a", "theirs\n"+numbered(2, 19)+"the owner's\n")
	p.edit("t", "a", "third\n"+numbered(2, 19)+"the owner's\n")
	if notes := p.open(Query{Task: "t"}).Files[0].Notes; !strings.Contains(fmt.Sprint(notes), "someone else") {
		t.Errorf("an edit that cannot be told apart has the notes %q", notes)
	}
}

func TestRenames(t *testing.T) {
	p := newProject(t, true, map[string]string{
		"old/same": numbered(1, 10), "old/edited": numbered(11, 30), "gone": numbered(31, 40),
	})
	p.remove("t", "old")
	p.remove("t", "gone")
	p.edit("t", "new/same", numbered(1, 10))
	p.edit("t", "new/other-name", numbered(11, 31))
	p.edit("t", "unrelated", numbered(39, 50))
	review := p.open(Query{})
	p.want(review.Part,
		"pending deleted gone +0 -10",
		"pending renamed old/edited -> new/other-name +1 -0",
		"pending renamed old/same -> new/same +0 -0",
		"pending added unrelated +12 -0")

	_, err := p.workspace.Apply(review.Files[2].Waiting)
	p.check(err)
	if _, err := os.Stat(p.config.Folder + "/old/same"); err == nil {
		t.Error("applying a rename left the old name")
	}
	now := p.open(Query{Task: "t"}).Files[2]
	if now.State != fsguard.Committed || now.Version != review.Files[2].Version {
		t.Errorf("once applied it is %s, and its version %s was %s", now.State, now.Version, review.Files[2].Version)
	}
}

func TestFoldingHidesNothingThatWasMeant(t *testing.T) {
	p := newProject(t, true, map[string]string{".gitignore": "dist/\n*.o\n", ".git/HEAD": "ref: refs/heads/main\n"})
	for i := range maxLoose + 1 {
		p.write("t", "shell.exec make", fmt.Sprintf("dist/%d.js", i), "x\n")
		p.write("t", "shell.exec make", fmt.Sprintf("src/%d.o", i), "x\n")
	}
	p.write("t", "shell.exec make", "node_modules/.cache/x", "x\n")
	p.write("t", "shell.exec make", "package-lock.json", "x\n")
	p.write("t", "shell.exec make", "dist/.git/HEAD", "ref: refs/heads/main\n")
	p.write("t", "shell.exec make", ".git/hooks/pre-commit", "x\n")
	p.write("t", "shell.exec make", ".git/payload.sh", "x\n")
	p.write("t", "shell.exec make", "zebra.c", "x\n")
	p.write("t", "shell.exec python patch.py", "node_modules/left-pad/index.js", "x\n")
	p.write("t", "shell.exec cd dist && sed -i s/a/b/ app.js", "dist/app.js", "x\n")
	p.edit("t", "dist/a b.js", "x\n")
	review := p.open(Query{})
	for _, name := range []string{
		"dist/a b.js", "dist/app.js", "node_modules/left-pad/index.js", ".git/hooks/pre-commit", ".git/payload.sh",
	} {
		if !strings.Contains(review.Text(Style{}), "=== "+name) {
			t.Errorf("the diff of %s is not shown", name)
		}
	}
	p.want(Part{Folds: review.Folds},
		"pending ignored . 11", "pending ignored dist 11", "pending generated node_modules 1")
	if last := review.Files[len(review.Files)-1]; last.Path != "package-lock.json" || !last.Generated {
		t.Errorf("the last file is %+v", last)
	}
	p.want(p.open(Query{Paths: []string{"dist/3.js"}}).Part, "pending added dist/3.js +1 -0")

	folded := review.Folds[1].Files[:1]
	p.check(p.Read(folded))
	if folded[0].Unread || folded[0].New != "x\n" {
		t.Errorf("a folded file reads as %+v", folded[0])
	}
}

func TestAScriptCannotRewriteAnIgnoredFileUnseen(t *testing.T) {
	files := map[string]string{".gitignore": "local/\ndist/\n*.json\n", "local/settings": "a\n", "dev.json": "a\n"}
	for i := range fewPatches + 1 {
		files[fmt.Sprint("dist/", i)] = "a\n"
	}
	p := newProject(t, true, files)
	const script = "shell.exec ./setup"
	delete(files, ".gitignore")
	log := audit.New(p.Log)
	for name := range files {
		p.write("t", script, name, "b\n")
	}
	for _, event := range []string{"request", "result"} {
		changed := slices.Collect(maps.Keys(files))
		p.check(log.Write(request{Event: event, Op: "shell.exec", Task: "t", Subject: "./setup", Changed: changed}))
	}
	p.check(log.Close())
	_, err := p.workspace.Apply(p.open(Query{}).Waiting)
	p.check(err)
	p.want(p.open(Query{}).Part,
		"committed modified dev.json +1 -1", "committed modified local/settings +1 -1", "committed ignored dist 6")
	if text := p.open(Query{}).Text(Style{}); !strings.Contains(text, "=== dev.json") {
		t.Errorf("no diff of dev.json in:\n%s", text)
	}
}

func TestAnUndoneTaskStaysFoldedAndLeavesNoClash(t *testing.T) {
	p := newProject(t, true, map[string]string{"a": "base\n"})
	p.edit("t", "a", "the agent's\n")
	p.edit("t", "web/.gitignore", "dist\n")
	p.write("t", "shell.exec make", "web/dist/app.js", "x\n")
	p.save("a", "the owner's\n")
	_, err := p.workspace.Overwrite(p.open(Query{}).Waiting)
	p.check(err)
	_, err = p.Ledger.Undo(fsguard.Selection{Task: "t"})
	p.check(err)
	review := p.open(Query{Task: "t"})
	p.want(review.Part, "undone modified a +1 -1", "undone added web/.gitignore +1 -0", "undone ignored web/dist 1")
	if review.Task.State != Undone || len(review.Clashes) > 0 {
		t.Errorf("the task is %s, with the clashes %+v", review.Task.State, review.Clashes)
	}
}

func TestTheLogRemembersHandEditsAndCommands(t *testing.T) {
	p := newProject(t, false, map[string]string{".gitignore": "dist/\n"})
	p.write(`a"b`, "apply", "dist/by-hand", "x\n")
	p.write(`a"b`, "apply", "dist/built", "x\n")
	log := audit.New(p.Log)
	for _, event := range []request{
		{Event: "request", Number: 1, Op: "shell.exec", Task: `a"c`, Subject: "another task's"},
		{Event: "request", Number: 2, Op: "shell.exec", Task: `a"b`, Subject: "cut short by a crash"},
		{Event: "request", Number: 1, Op: "fs.edit", Task: `a"b`, Subject: "dist/by-hand"},
		{Event: "request", Number: 2, Op: "shell.exec", Task: `a"b`, Subject: "make"},
		{Event: "result", Number: 1, Op: "fs.edit", Task: `a"b`, Changed: []string{"dist/by-hand"}},
		{Event: "result", Number: 2, Op: "shell.exec", Task: `a"b`, ExitCode: new(2), Changed: []string{"dist/built"}},
	} {
		p.check(log.Write(event))
	}
	p.check(log.Close())
	review := p.open(Query{})
	p.want(review.Part, "committed added dist/by-hand +1 -0", "committed ignored dist 1")
	if c := review.Commands; len(c) != 2 || c[0].Ended || c[1].Text != "make" || *c[1].ExitCode != 2 {
		t.Errorf("the commands are %+v", c)
	}
}

func TestWaitingChangesKeepTheirTasks(t *testing.T) {
	p := newProject(t, true, nil)
	p.edit("one", "a", "a\n")
	p.edit("one", "both", "1\n")
	p.edit("two", "both", "2\n")
	p.edit("two", "b", "b\n")
	p.restart()
	one := p.open(Query{Task: "one"})
	p.want(one.Part, "pending added a +1 -0", "pending added both +1 -0")
	if shared := one.Files[1].SharedWith; !slices.Equal(shared, []string{"two"}) {
		t.Errorf("the file is shared with %q", shared)
	}

	_, err := p.workspace.Apply(p.open(Query{}).Waiting)
	p.check(err)
	_, err = p.Ledger.Undo(fsguard.Selection{Task: "two", Paths: []string{"b"}})
	p.check(err)
	p.want(p.open(Query{Task: "two"}).Part, "undone added b +1 -0", "committed added both +1 -0")
	tasks, more, err := p.Tasks(1, nil)
	p.check(err)
	if len(tasks) != 1 || more != 1 {
		t.Errorf("with a limit of one there are %d more than %+v", more, tasks)
	}
}

func TestAFileThatChangesAgainSpoilsNoOther(t *testing.T) {
	p := newProject(t, true, nil)
	p.write("t", "shell.exec make", ".next/a", "1\n")
	p.write("t", "shell.exec make", ".next/b", "1\n")
	files := p.open(Query{}).Folds[0].Files
	p.write("t", "shell.exec make", ".next/a", "2\n")
	p.check(p.Read(files))
	if files[0].New != "" || len(files[0].Notes) == 0 || files[1].New != "1\n" {
		t.Errorf("they read as %+v and %+v", files[0].Diff, files[1].Diff)
	}
}

func TestTheAgentsReviewHasNoHiddenFile(t *testing.T) {
	p := newProject(t, false, nil)
	p.edit("t", "notes", "plain\n")
	p.edit("t", "later-hidden", "SECRET\n")
	rule, err := rules.Parse("none:later-hidden", "the test")
	p.check(err)
	p.config.Rules, err = rules.New(rules.DefaultPreset, rule)
	p.check(err)
	p.restart()
	p.Ledger = p.workspace.Agent()
	text := p.open(Query{Task: "t"}).Text(Style{ForAgent: true})
	if strings.Contains(text, "SECRET") || strings.Contains(text, "later-hidden") || !strings.Contains(text, "+plain") {
		t.Errorf("the agent is shown:\n%s", text)
	}
}

func TestADeletionThatClashesClaimsNoBase(t *testing.T) {
	p := newProject(t, true, map[string]string{"a": "base\n"})
	p.remove("t", "a")
	p.save("a", "the owner's\n")
	text := p.open(Query{}).Text(Style{})
	for _, want := range []string{"your change  shown whole", "\n+the owner's\n", "the folder's present version"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestSeveralHandEditsOfAnIgnoredFile(t *testing.T) {
	bundle := numbered(1, 30_000) // large enough that the history keeps no copy of what lands
	p := newProject(t, false, map[string]string{".gitignore": "dist/\n", "dist/a": bundle})
	p.edit("t", "dist/a", "one\n"+bundle)
	p.edit("t", "dist/a", "two\n"+bundle)
	p.want(p.open(Query{}).Part, "committed modified dist/a +1 -0")
}
