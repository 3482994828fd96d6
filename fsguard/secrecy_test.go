//go:build linux

package fsguard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
)

// learnsNothing checks that neither the agent's ledger, nor its undo of each commit,
// shows it the word CANARY.
func (b *bench) learnsNothing() {
	b.t.Helper()
	agent := b.Agent()
	changes, commits := must(agent.Changes()), must(agent.Commits(0))
	for _, commit := range commits {
		changes = append(changes, commit.Changes...)
	}
	seen := fmt.Sprint(changes, commits, must(agent.Diff(changes)))
	for _, change := range changes {
		before, after, _ := agent.Contents(change)
		seen += string(before) + string(after)
	}
	for _, commit := range commits {
		outcome, err := agent.Undo(fsguard.Selection{Commit: commit.ID})
		seen += fmt.Sprint(outcome, err)
	}
	for _, commit := range must(agent.Commits(0)) {
		seen += must(agent.Diff(commit.Changes))
	}
	b.mount()
	b.Refresh()
	seen += b.shellIn(b.mountPoint, "grep -ras CANARY . || true")
	if strings.Contains(seen, "CANARY") {
		b.t.Fatalf("the agent saw:\n%q", seen)
	}
}

func TestHistoryShowsNoHiddenContent(t *testing.T) {
	for name, steps := range map[string]struct{ agent, owner string }{
		"renamed, then hidden and edited": {"mv d e", "mv e/a .env; echo CANARY >> .env"},
		"and then deleted":                {"mv d e", "mv e/a .env; echo CANARY >> .env; rm .env"},
		"edited with its size and time":   {"mv d e", "mv e/a .env; touch -r .env t; echo CANARY > .env; touch -r t .env"},
		"a link in place of a new file":   {"echo new > n", "echo CANARY > .env; ln -f .env n"},
		"a link during the command":       {"echo 2 > d/a; cd $FOLDER; echo CAN''ARY > .env; ln -f .env d/a", "true"},
		"a conflict copy that gets a name": {
			"echo 2 > d/a; cd $FOLDER; echo owner > d/a; ln d/a b", "mv b .env; echo CANARY > .env",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"d/a": "public\n"})
			b.run(steps.agent)
			b.owner(steps.owner)
			b.learnsNothing()
		})
	}
}

func TestHistoryShowsNothingThatTheRulesHaveHiddenSince(t *testing.T) {
	b := newBench(t, files{"CANARY": "CANARY\n"})
	b.run("echo CANARY 2 > CANARY; touch other")
	command, _ := b.start("echo 3 >> CANARY; touch another")
	must(command.SetAside("it was writing CANARY"))
	withRules("develop", "none:CANARY")(b)
	b.restart()
	b.learnsNothing()
}

func TestTheAgentCanUndoARenameThatTheOwnerTouched(t *testing.T) {
	b := newBench(t, files{"d/a": "1"})
	b.run("mv d e")
	b.owner("touch -d tomorrow e/a")
	must(b.Agent().Undo(fsguard.Selection{}))
	b.holds(files{"d/a": "1"})
}

func TestNoIndexShowsAnUntrackedHiddenName(t *testing.T) {
	for name, script := range map[string]string{
		"untracked cache": "git config core.untrackedCache true; touch -d yesterday . d; GIT_OPTIONAL_LOCKS=1 git status; " +
			"cp .git/index .git/index.old",
		"shared index": "git add d; git update-index --split-index; git rm -q --cached d/CANARY.pem",
	} {
		t.Run(name, func(t *testing.T) {
			b := newRepository(t, files{"d/a": "1"})
			b.owner("touch d/CANARY.pem; " + script + "; grep -q CANARY .git/*index*")
			b.expect("git status --short; ! grep -as CANARY .git/*index*", "")
			b.run("echo 2 > d/a; GIT_OPTIONAL_LOCKS=1 git status; git add d")
			equal(t, "the owner's status", b.owner("git status --short"), "M  d/a\n?? d/CANARY.pem\n")
			b.learnsNothing()
		})
	}
}

func TestASplitIndexLosesNoHiddenFile(t *testing.T) {
	b := newRepository(t, files{".env": "secret\n", "a": "1\n"})
	b.owner(`git config core.splitIndex true; git switch -qc keys; echo k > x.key; git add x.key; git commit -qm key
		git switch -q main; ls .git/sharedindex.*`)
	b.expect("git status --short; echo 2 > a; git add -A; git commit -qm two; git ls-tree --name-only HEAD", ".env\na\n")
	b.expect("git switch -q keys 2>/dev/null || true; echo 3 > a; git commit -qam three; git ls-tree --name-only HEAD",
		".env\na\nx.key\n")
	equal(t, "the owner's git", b.owner("git fsck --no-dangling; git ls-files -t"), "H .env\nH a\nH x.key\n")
}
