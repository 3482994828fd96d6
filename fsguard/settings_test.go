//go:build linux

package fsguard_test

import (
	"os"
	"testing"

	"github.com/towline-dev/towline/fsguard/rules"
)

func (b *bench) setRules(texts ...string) {
	b.t.Helper()
	withRules(rules.DefaultPreset, texts...)(b)
	check(b.t, b.SetRules(b.config.Rules))
}

func TestATightenedRuleBindsWhatIsOpenAndCached(t *testing.T) {
	t.Parallel()
	b := newBench(t, files{
		"key": "secret", "data/a": "secret", "sized": "secret", "log": "one\n", "replaced": "secret", "other": "fine",
	})
	b.owner(`ln key alias; mkfifo "$ROOT/go"`)
	b.background(`
		cat key alias data/a sized replaced other > /dev/null; ls . data > /dev/null
		exec 3<key 4<data/a 5<sized 6>>log 7<replaced 8<other 9<alias
		touch "$ROOT/open"; read < "$ROOT/go"
		set +e
		{
			for fd in 3 4 5 7 8 9; do echo "$fd $(cat <&$fd)"; done
			echo two >&6 || echo "no append"
			cat key data/a sized alias; ls
		} > "$ROOT/out" 2> /dev/null
		touch "$ROOT/done"`)
	b.awaitFile("open")
	b.owner(`echo new > next; mv next replaced`)
	b.expect(`cat replaced`, "new\n")

	b.setRules("none:/key", "none:/data", "view:/sized", "read:/log", "none:/replaced")
	b.owner(`echo > "$ROOT/go"`)
	b.awaitFile("done")
	const want = "3 \n4 \n5 \n7 \n8 fine\n9 \nno append\nalias\nlog\nother\nsized\n"
	equal(t, "what the process got", string(must(os.ReadFile(b.root+"/out"))), want)

	b.setRules()
	b.expect(`cat key data/a sized alias; echo three >> log; cat log`, "secretsecretsecretsecretone\nthree\n")
}

func TestALoosenedRuleLetsAProcessIntoADirectory(t *testing.T) {
	t.Parallel()
	b := newBench(t, files{"docs/a": "a"}, withRules(rules.DefaultPreset, "read:/docs"))
	b.expect(`touch docs/b 2> /dev/null || stat -c %a docs`, "555\n")
	b.setRules("read:/docs", "write:/docs/b")
	b.expect(`stat -c %a docs; touch docs/b; ls docs`, "755\na\nb\n")
}

func TestGitTakesNoNewlyHiddenFileForDeleted(t *testing.T) {
	t.Parallel()
	b := newBench(t, files{"a": "a", "notes": "private", "plans": "private"})
	b.owner(`git init -q; git add .; git commit -qm first`)
	b.expect(`git status --short`, "")
	b.setRules("none:/notes")
	b.expect(`git status --short; ls`, "a\nplans\n")

	// The same goes for an index that waits for review.
	check(t, b.SetReview(true))
	b.run(`echo b > b; git add b; git commit -qm second`)
	b.setRules("none:/notes", "none:/plans")
	b.expect(`git status --short; echo c > a; git commit -qam third`, "")
	b.setRules()
	b.applyAll()
	equal(t, "the owner's files in git", b.owner(`git status --short; git ls-files -v`), "H a\nH b\nH notes\nH plans\n")
}

func TestTheCommitModeChangesWhileOpen(t *testing.T) {
	t.Parallel()
	b := newBench(t, nil)
	check(t, b.SetReview(true))
	b.run(`echo a > a; echo b > b`)
	b.holds(files{})
	b.setRules("read:/b")
	check(t, b.SetReview(false))
	b.holds(files{"a": "a\n"})
}
