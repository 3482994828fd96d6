//go:build linux

package fsguard_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
)

// gitMoves are what either side may do. $WHO names the side, and $N is new each time. A move may fail,
// as it may for a person.
var gitMoves = []string{
	"echo $N > $WHO; git add $WHO; git commit -qm $WHO$N",
	"echo $N > $WHO; git add $WHO; git commit -qm $WHO$N",
	"git commit -q --allow-empty -m $WHO$N",
	"echo $N > $WHO$N; git add $WHO$N",
	"git commit -q --amend --allow-empty -m $WHO$N",
	"git switch -qc b$((N % 3)) || git switch -q b$((N % 3))",
	"git switch -q main",
	"git switch -q --detach",
	"git branch -qD b$((N % 3))",
	"git branch -m b$((N % 3))/x",
	"git tag -f -m $N v$((N % 2))",
	"echo $N >> a; git stash -q",
	"git stash drop -q",
	"git reset -q --soft HEAD~",
	"git rebase -q main || git rebase --abort",
	"git pack-refs --all",
	"git gc -q",
	"git reflog expire --expire=now --all; git gc -q --prune=now",
}

// gitGame is one seeded run in which the owner uses git, and acts on random rows of the agent's work.
type gitGame struct {
	*bench
	random *rand.Rand
	// moves counts those of both sides, and seen those up to the agent's last.
	moves, seen int
}

// fixedDates gives objects the same names in every run. The rows follow those names, and the game follows
// the rows. The date lies ahead, so that git gc expires nothing for its age.
func fixedDates(b *bench) {
	b.env = list("GIT_AUTHOR_DATE=2090-01-01T12:00:00Z", "GIT_COMMITTER_DATE=2090-01-01T12:00:00Z")
}

// Set TOWLINE_GIT_SEEDS for a longer search.
func TestNoChoiceOfRowsBreaksARepository(t *testing.T) {
	seeds, err := strconv.Atoi(os.Getenv("TOWLINE_GIT_SEEDS"))
	if err != nil {
		seeds = 6
	}
	for seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			mode := func(b *bench) { b.config.Review = seed%3 != 0 }
			g := &gitGame{bench: gitStory{}.prepare(t, mode, fixedDates), random: rand.New(rand.NewPCG(uint64(seed), 16))}
			for range 7 {
				g.round()
			}
		})
	}
}

func (g *gitGame) script(who string) string {
	script := "set +e; exec 2>/dev/null; WHO=" + who
	for range 1 + g.random.IntN(2) {
		g.moves++
		script += fmt.Sprintf("; N=%d; %s", g.moves, gitMoves[g.random.IntN(len(gitMoves))])
	}
	g.t.Log(script)
	return script + "; true"
}

func (g *gitGame) round() {
	start := g.moves
	command, _ := g.start(g.script("agent"))
	g.seen = g.moves
	tips := g.tips(g.mountPoint, "agent", start)
	if g.random.IntN(3) > 0 {
		g.owner(g.script("owner"))
	}
	g.lands("commit", tips, func() (fsguard.Outcome, error) { return command.Commit() })
	all, _ := g.changes()
	rows := g.some(all)
	switch g.random.IntN(6) {
	case 0:
		g.step("discard", func() (fsguard.Outcome, error) { return g.Drop(rows) })
	case 1, 2:
		g.step("apply", func() (fsguard.Outcome, error) { return g.Apply(rows) })
	case 3:
		g.lands("overwrite", tips, func() (fsguard.Outcome, error) { return g.Overwrite(all) })
	}
	commits := must(g.Owner().Commits(3))
	if len(commits) == 0 || g.random.IntN(2) == 0 {
		return
	}
	if g.random.IntN(2) == 0 {
		g.owner(g.script("owner"))
	}
	commit := commits[g.random.IntN(len(commits))]
	selection := fsguard.Selection{Commit: commit.ID}
	for _, c := range g.some(commit.Changes) {
		selection.Paths = append(selection.Paths, c.Path)
	}
	g.step("undo "+commit.ID, func() (fsguard.Outcome, error) { return g.Owner().Undo(selection) })
	if g.random.IntN(3) == 0 {
		g.owner(g.script("owner"))
		g.step("redo", func() (fsguard.Outcome, error) { return g.Owner().Redo(fsguard.Selection{}) })
	}
}

func (g *gitGame) some(changes []fsguard.Change) []fsguard.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(fsguard.Change) bool { return g.random.IntN(4) > 0 })
}

// tips returns the branches, each with its commit, whose last commit one side made after a move.
func (g *gitGame) tips(dir, who string, after int) (tips []string) {
	const listBranches = "git for-each-ref --format='%(subject) %(objectname) %(refname)' refs/heads"
	out := g.shellIn(dir, listBranches+" 2>/dev/null || true")
	for line := range strings.Lines(out) {
		subject, tip, _ := strings.Cut(strings.TrimSpace(line), " ")
		if move, err := strconv.Atoi(strings.TrimPrefix(subject, who)); err == nil && move > after {
			tips = append(tips, tip)
		}
	}
	return tips
}

// step checks that an action leaves the repository sound, and moves no branch that the agent has not seen.
func (g *gitGame) step(what string, do func() (fsguard.Outcome, error)) fsguard.Outcome {
	g.t.Helper()
	unseen := g.tips(g.folder, "owner", g.seen)
	outcome, err := do()
	g.t.Logf("%s: %s %q %v", what, outcome.Commit, outcome.Notes, err)
	if err != nil && !errors.Is(err, fsguard.ErrConflict) && !errors.Is(err, fs.ErrNotExist) {
		g.t.Fatal(err)
	}
	g.owner("git fsck --no-dangling --no-progress; git status --short; test -z $(find .git -name '*.lock')")
	equal(g.t, "the owner's new commits", g.tips(g.folder, "owner", g.seen), unseen)
	return outcome
}

// lands is step for all of the agent's work, whose new commits must each be on some branch afterwards.
func (g *gitGame) lands(what string, tips []string, do func() (fsguard.Outcome, error)) {
	g.t.Helper()
	outcome := g.step(what, do)
	waiting, _ := g.changes()
	if outcome.State != fsguard.Committed || len(fsguard.Under(waiting, ".git")) > 0 {
		return
	}
	for _, tip := range tips {
		commit, _, _ := strings.Cut(tip, " ")
		g.owner("git branch --contains " + commit + " | grep -q .")
	}
}
