package rules_test

import (
	"testing"

	"github.com/towline-dev/towline/fsguard/rules"
)

func TestAGrantRaisesOnlyWhatWasAskedFor(t *testing.T) {
	set, err := rules.New(rules.DefaultPreset,
		rules.Rule{Level: rules.None, Pattern: "/data"}, rules.Rule{Level: rules.None, Pattern: "/private"},
		rules.Rule{Level: rules.Read, Pattern: "*.lock"})
	if err != nil {
		t.Fatal(err)
	}
	set = set.WritableOnly("web").ReadOnly("data/towline.toml", "").Hiding("data/keys", "").
		Granting("data", rules.Write, "granted").Granting("private/x/[a]*", rules.Read, "").
		Granting("web", rules.Read, "").Granting(".env", rules.Read, "").Granting("data/keys", rules.Read, "").
		Granting("docs/new", rules.Write, "")
	for path, want := range map[string]rules.Level{
		"data/a/b.csv": rules.Write, "data/.env": rules.None, "data/id_rsa.bak": rules.None,
		"data/.ssh/config": rules.None, "data/a.lock": rules.Read, "data/towline.toml": rules.Read,
		"data/keys": rules.None, "private/x/[a]*": rules.Read, "private/x/a": rules.None, "web/a": rules.Write,
		".env": rules.Read, "web/.env": rules.None, "docs/new": rules.Write, "docs/old": rules.Read,
	} {
		if got := set.Level(path, false); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if got := set.Level("private/x", true); got != rules.View {
		t.Errorf("the way to a granted file is %s", got)
	}
	if !set.AnyWritable("docs") || set.AnyWritable("private") {
		t.Error("only a directory that holds a writable grant can be added to")
	}
	if got := set.Explain("data/a", false).Reason; got != "granted" {
		t.Errorf("the reason is %q", got)
	}
}

func TestNoRuleIsSaidToExposeWhatIsAlwaysHidden(t *testing.T) {
	set, err := rules.New(rules.DefaultPreset, rules.Rule{Level: rules.Read, Pattern: ".env*"})
	if err != nil {
		t.Fatal(err)
	}
	set = set.Hiding(".env", "")
	for path, want := range map[string]bool{".env": false, ".env.local": true} {
		if _, got := set.Exposes(path); got != want {
			t.Errorf("%s is exposed: %v", path, got)
		}
	}
}
