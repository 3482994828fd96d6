//go:build linux

package fsguard_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
)

const (
	agentCommits = "echo agent > a; git commit -qam agent"
	ownerCommits = "echo o >> README; git commit -qam owner"
	sparseIndex  = "mkdir out; echo > out/f; git add out; git commit -qm out; git sparse-checkout set --sparse-index in"
	// gitSummary prints each branch with its commits' subjects, and then the status.
	gitSummary = `git fsck --no-dangling --no-progress
		for ref in $(git for-each-ref --format='%(refname:short)' refs/heads refs/tags); do
			echo $ref: $(git log --format=%s $ref --)
		done
		git status --short --branch`
)

// gitStory has both sides use git on one repository. Want is gitSummary's output, with | for a line break.
type gitStory struct {
	name                 string
	before, agent, owner string
	// check prints more for want.
	check, want, note string
}

func (s gitStory) prepare(t *testing.T, options ...option) *bench {
	t.Parallel()
	b := newRepository(t, files{"a": "one\n", "README": "r\n"}, options...)
	// Git misses an edit of the same length within the second of the last.
	b.owner("touch -d @1000 a README; git update-index --refresh;" + s.before)
	return b
}

func (s gitStory) verifyFolder(b *bench) string {
	b.t.Helper()
	got := b.owner(gitSummary + "\n" + s.check)
	equal(b.t, "the repository", strings.ReplaceAll(strings.TrimSpace(got), "\n", "|"), s.want)
	return got
}

func (s gitStory) verify(b *bench, outcome fsguard.Outcome) {
	b.t.Helper()
	got := s.verifyFolder(b)
	equal(b.t, "the agent's view", b.shellIn(b.mountPoint, gitSummary+"\n"+s.check), got)
	notes := strings.Join(outcome.Notes, " ")
	if !strings.Contains(notes, s.note) || s.note == "" && notes != "" {
		b.t.Fatalf("the notes are %q, want %q", notes, s.note)
	}
}

var waitingStories = []gitStory{{
	name: "a branch beside the owner's commit", agent: "git switch -qc feature;" + agentCommits, owner: ownerCommits,
	want: "feature: agent first|main: owner first|## main| M a", note: `commits are on "feature"`,
}, {
	name: "both on one branch", agent: agentCommits, owner: ownerCommits,
	want: "main: owner first|towline/main: agent first|## main| M a", note: `commits are on "towline/main"`,
}, {
	name: "both on one packed branch", before: "git gc -q", agent: agentCommits, owner: ownerCommits + "; git gc -q",
	want: "main: owner first|towline/main: agent first|## main| M a", note: `"towline/main"`,
}, {
	name: "both move another packed branch", before: "git branch x; git gc -q", agent: agentCommits + "; git branch -f x",
	owner: "git branch -f x $(git commit-tree -p x -m owner x^{tree}); git gc -q",
	want:  "main: agent first|towline/x: agent first|x: owner first|## main", note: `"towline/x"`,
}, {
	name: "both make one tag", agent: agentCommits + "; git tag v1", owner: "git tag v1; git pack-refs",
	want: "main: agent first|towline/v1: agent first|v1: first|## main", note: `"towline/v1"`,
}, {
	name: "the owner only packs", agent: agentCommits + "; git tag v1", owner: "git gc -q; git status",
	want: "main: agent first|v1: agent first|## main",
}, {
	name: "both pack", before: "git branch old; git branch gone", agent: "git branch -qD gone; git tag v1; git gc -q",
	owner: ownerCommits + "; git branch -qD old; git gc -q",
	want:  "main: owner first|v1: first|## main",
}, {
	name: "the owner stages", agent: agentCommits, owner: "echo o >> README; git add README",
	want: "main: agent first|## main|M  README",
}, {
	name: "the owner stages the same file", agent: agentCommits, owner: "echo x > a; git add a; echo one > a",
	want: "main: first|towline/main: agent first|## main|MM a", note: `"towline/main"`,
}, {
	name: "the owner switches", agent: agentCommits, owner: "git switch -qc mine",
	want: "main: agent first|mine: first|## mine| M a", note: `commits are on "main"`,
}, {
	name: "both stash", agent: "echo two > a; git stash -qm agent", owner: "echo o > README; git stash -qm owner",
	check: "git stash list --format=%s", want: "main: first|## main|On main: owner|On main: agent", note: "stash@{1}",
}, {
	name: "a detached commit", agent: "git switch -q --detach;" + agentCommits, owner: ownerCommits,
	want: "main: owner first|towline/detached: agent first|## main| M a", note: `"towline/detached"`,
}, {
	name: "names that exclude each other", agent: "git branch x/y", owner: "git branch x",
	want: "main: first|towline/x/y: first|x: first|## main", note: `"towline/x/y"`,
}, {
	name: "a branch that the owner checks out", before: "git branch x", agent: agentCommits + "; git branch -f x",
	owner: "git worktree add -q $ROOT/other x",
	want:  "main: agent first|towline/x: agent first|x: first|## main", note: `"towline/x"`,
}, {
	name: "the owner rebases", before: ownerCommits, agent: agentCommits,
	owner: "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~ 2>/dev/null",
	want:  "main: owner first|towline/main: agent owner first|## HEAD (no branch)| M a", note: `"towline/main"`,
}, {
	name: "a submodule", agent: "cd lib; echo x > b; git add b; git commit -qm agent", check: "git -C lib branch",
	before: `git init -qb main $ROOT/lib; git -C $ROOT/lib commit -q --allow-empty -m lib
		git -c protocol.file.allow=always submodule -q add $ROOT/lib lib; git commit -qm sub`,
	owner: "git -C lib commit -q --allow-empty -m owner",
	want:  "main: sub first|## main| M lib|* main|  towline/main", note: `"main" in ".git/modules/lib"`,
}, {
	name: "a linked worktree", before: "git worktree add -q --no-checkout $ROOT/other -b other", agent: agentCommits,
	owner: "git -C $ROOT/other commit -q --allow-empty -m owner; git gc -q",
	want:  "main: agent first|other: owner first|## main",
}, {
	name: "both add settings", agent: "git config branch.x.description agent", owner: "git config color.ui never",
	check: "git config branch.x.description; git config color.ui", want: "main: first|## main|agent|never",
}}

func TestWaitingGitStateMergesWithTheOwners(t *testing.T) {
	for _, story := range waitingStories {
		t.Run(story.name, func(t *testing.T) {
			b := story.prepare(t, review)
			b.run(story.agent)
			b.owner(story.owner)
			changes, _ := b.changes()
			equal(t, "the clashes", must(b.Owner().Clashes(changes)), nil)
			story.verify(b, b.applyAll())
			b.hasChanges()
		})
	}
}

func TestGitStateMergesWithWhatTheOwnerDidDuringACommand(t *testing.T) {
	story := waitingStories[1]
	b := story.prepare(t)
	story.verify(b, b.run(story.agent+"; cd $FOLDER;"+story.owner))
	b.awaitWarning("towline/main")
	b.run("git switch -qc next")
	b.awaitWarning(`from the branch "main" to the branch "next"`)
}

func TestUndoLeavesTheOwnersGitWork(t *testing.T) {
	for _, story := range []gitStory{{
		name: "a commit on top", agent: agentCommits, owner: ownerCommits,
		want: "main: owner agent first|## main| M a", note: `"main" has moved`,
	}, {
		name: "a look at a sparse index", before: sparseIndex, agent: agentCommits,
		owner: "touch -d @2000 README; git status", want: "main: out first|## main",
	}, {
		// Git's fsck wants the tree of a sparse index to be stored already, which the stash sees to.
		name: "something staged in a sparse index", before: sparseIndex + "; echo o >> README; git stash -q",
		agent: agentCommits, owner: "echo o >> README; git add README", check: "git ls-files --sparse",
		want: "main: out first|## main|M  README|README|a|out/",
	}, {
		name: "a wider sparse index", before: sparseIndex, agent: agentCommits, owner: "git sparse-checkout add out",
		want: "main: agent out first|## main| M a", note: "stay as they are",
	}, {
		name: "a packed branch", before: "git gc -q", agent: agentCommits + "; git tag v1", owner: "git gc -q",
		want: "main: first|## main",
	}, {
		name: "a branch that the owner moved", agent: "git branch x",
		owner: "git branch -f x $(git commit-tree -p x -m owner x^{tree})",
		want:  "main: first|x: owner first|## main", note: `"x" has moved`,
	}, {
		name: "something staged", agent: agentCommits, owner: "echo o >> README; git add README",
		want: "main: first|## main|M  README",
	}, {
		name: "back on the first branch", agent: "git switch -qc feature; echo new > b; git add b; git commit -qm agent",
		owner: "git switch -q main;" + ownerCommits, want: "main: owner first|## main", note: "stay as they are",
	}, {
		name: "a new repository in use", agent: "git init -qb main sub",
		owner: "git -C sub commit -q --allow-empty -m owner", check: "git -C sub log --format=%s",
		want: "main: first|## main|?? sub/|owner", note: "has been used since",
	}} {
		t.Run(story.name, func(t *testing.T) {
			b := story.prepare(t)
			b.run(story.agent)
			b.owner(story.owner)
			story.verify(b, must(b.Owner().Undo(fsguard.Selection{})))
		})
	}
}

func TestUndoStopsAtTheOwnersCommitAndRedoLosesNone(t *testing.T) {
	b := gitStory{}.prepare(t)
	first := b.run(agentCommits).Commit
	b.owner(ownerCommits)
	b.run("echo once more > a; git commit -qam again")
	all := fsguard.Selection{Since: must(b.Owner().Select(fsguard.Selection{Commit: first}))[0].Time}
	gitStory{want: "main: owner agent first|## main| M a", note: "since"}.verify(b, must(b.Owner().Undo(all)))
	gitStory{want: "main: again owner agent first|## main"}.verify(b, must(b.Owner().Redo(fsguard.Selection{})))

	must(b.Owner().Undo(fsguard.Selection{}))
	b.owner("echo p >> README; git commit -qam later")
	gitStory{
		want: "main: later owner agent first|towline/main: again owner agent first|## main| M a", note: "towline/main",
	}.verify(b, must(b.Owner().Redo(fsguard.Selection{})))
}

func TestNoRefIsGivenAPrunedCommit(t *testing.T) {
	const prune = "git reflog expire --expire=now --all; git gc -q --prune=now"
	b := gitStory{before: ownerCommits}.prepare(t, review)
	b.run("git switch -qc feature;" + agentCommits)
	b.owner("git commit -q --amend -m reworded;" + prune)
	changes, _ := b.changes()
	outcome, err := b.Apply(changes)
	fails(t, err, fsguard.ErrConflict)
	gitStory{want: "main: reworded first|## main| M a"}.verifyFolder(b)
	equal(t, "the branch waits", slices.Contains(outcome.Conflicts, ".git/refs/heads/feature"), true)

	changes, _ = b.changes()
	check(t, b.Discard(changes))
	b.run("git commit -qam agent")
	b.applyAll()
	must(b.Owner().Undo(fsguard.Selection{}))
	b.owner(prune)
	redone := must(b.Owner().Redo(fsguard.Selection{}))
	gitStory{want: "main: reworded first|## main| M a", note: "pruned"}.verify(b, redone)
}

func TestARenamedLogBringsBackNoPrunedCommit(t *testing.T) {
	b := gitStory{before: "git commit -q --amend -m reworded"}.prepare(t)
	outcome := b.run("git branch -m new; cd $FOLDER; git reflog expire --expire=now --all; git gc -q --prune=now")
	gitStory{want: "main: reworded|## main", note: "pruned"}.verify(b, outcome)
}

func TestAnyRowOfGitStandsForAll(t *testing.T) {
	b := gitStory{}.prepare(t, review)
	ref := func() []fsguard.Change {
		changes, _ := b.changes()
		return fsguard.Under(changes, ".git/refs/heads/main")
	}
	b.run(agentCommits)
	listed := ref()
	b.run("git tag unseen")
	fails(t, errOf(b.Apply(listed)), fsguard.ErrConflict)

	changes, _ := b.changes()
	notes := must(b.Drop(fsguard.Under(changes, "a"))).Notes
	equal(t, "a warning of the file in the commit", len(notes) == 1 && strings.Contains(notes[0], `"a"`), true)
	gitStory{want: "main: agent first|unseen: agent first|## main| M a"}.verify(b, must(b.Apply(ref())))
	b.hasChanges()
	undone := must(b.Owner().Undo(fsguard.Selection{Paths: list(".git/index")}))
	gitStory{want: "main: first|## main"}.verify(b, undone)

	b.run(agentCommits)
	check(t, b.Discard(ref()))
	b.hasChanges("pending modified a")
}

func TestARefreshedIndexDoesNotHideTheOwners(t *testing.T) {
	b := gitStory{}.prepare(t, review)
	b.run("git update-index --force-write-index")
	b.hasChanges()
	b.owner(ownerCommits)
	b.run("echo two > a; git add a; git commit -qm agent")
	gitStory{want: "main: agent owner first|## main"}.verify(b, b.applyAll())
}

func TestACommitFromAStaleIndexRevertsNothing(t *testing.T) {
	b := gitStory{}.prepare(t, review)
	b.run("echo agent > a; git add a")
	b.owner(ownerCommits + "; touch -d '1 minute' .git/logs/HEAD") // a coarse clock could give both one time
	b.run("git commit -qm agent")
	gitStory{
		want: "main: owner first|towline/main: agent owner first|## main| M a", note: "towline/main",
	}.verify(b, b.applyAll())
}

func TestSetAsideCommitsFollowThePendingOnes(t *testing.T) {
	b := gitStory{}.prepare(t, review)
	b.run(agentCommits)
	command, _ := b.start("echo once more > a; git commit -qam again")
	must(command.SetAside("it timed out"))
	gitStory{want: "main: again agent first|## main", note: `two versions of "a"`}.verify(b, b.applyAll())
}
