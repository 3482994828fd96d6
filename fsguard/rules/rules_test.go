package rules_test

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard/rules"
)

func newSet(t testing.TB, preset string, texts ...string) *rules.Set {
	t.Helper()
	var extra []rules.Rule
	for _, text := range texts {
		rule, err := rules.Parse(text, "--rule")
		if err != nil {
			t.Fatal(err)
		}
		extra = append(extra, rule)
	}
	set, err := rules.New(preset, extra...)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// levels lists paths by the level they should have. A directory ends in a slash.
type levels map[rules.Level]string

func (want levels) check(t *testing.T, set *rules.Set) {
	t.Helper()
	for level, paths := range want {
		for name := range strings.FieldsSeq(paths) {
			name, isDir := strings.CutSuffix(name, "/")
			if got, why := set.Level(name, isDir), set.Explain(name, isDir); got != level || why.Level != level {
				t.Errorf("%q is %v (%v, %s), want %v", name, got, why.Level, why.Reason, level)
			}
		}
	}
}

func TestPresets(t *testing.T) {
	for preset, want := range map[string]levels{
		"develop": {
			rules.Write: `./ main.go .env.example a/.env.sample secrets secrets.py id_rsa.pub .git/config ` + "\xff\xfe" + `
				node_modules/p/secrets/ node_modules/p/secrets/a.js node_modules/.p-Ab12/test.key a/node_modules/p/.env
				.venv/lib/python3.11/site-packages/~ecrets/secrets/a.key .venv/lib/python3.11/site-packages/certifi/cacert.pem
				.git/refs/heads/secrets/rotate .git/logs/refs/heads/fix.key`,
			rules.None: `.env .env.local a/b/c/.env .env/ .env/.env.example .env/lib/site-packages/x secrets/ a/secrets/b
				secrets/.env.example secrets/node_modules/ secrets/node_modules/x tls.key id_ed25519 .ssh/ .ssh/config ` + "\xff.key",
		},
		"agent-safe": {
			rules.View:  "./",
			rules.Read:  "a a/ a/b a/output/x",
			rules.Write: "output/ output/a/b",
			rules.None:  ".env output/.env.example secrets/ a/secrets/ a/secrets/b output/a.key",
		},
		"Read_Only":   {rules.Read: "./ .env a/b"},
		"full-access": {rules.Write: "./ .env secrets/a"},
	} {
		t.Run(preset, func(t *testing.T) {
			set := newSet(t, preset)
			want.check(t, set)
			if set.Holds() != (preset != "full-access") {
				t.Errorf("Holds() = %v", set.Holds())
			}
		})
	}
	if _, err := rules.New("developer"); err == nil || !strings.Contains(err.Error(), `did you mean "develop"`) {
		t.Errorf("a misspelt preset gave %v", err)
	}
}

func TestPatterns(t *testing.T) {
	for texts, want := range map[string]levels{
		"none:/secrets/**":               {rules.None: "secrets/ secrets/a/b", rules.Write: "a/secrets/b secretsx"},
		"none:a/**":                      {rules.None: "a/ a/b", rules.Write: "x/a/b"},
		"none:build/":                    {rules.None: "build/ a/build/x", rules.Write: "build"},
		"VIEW:./a Read:*.{md,txt}":       {rules.View: "a a/b", rules.Read: "a/b.md c.txt", rules.Write: "b/a"},
		"none:*.log write:/keep.log":     {rules.None: "a/keep.log x.log/", rules.Write: "keep.log"},
		"write:/keep.log none:*.log":     {rules.None: "keep.log"},
		"none:** read:/a/b/**":           {rules.View: "./ a/", rules.Read: "a/b/ a/b/c", rules.None: "a a/c/ b/"},
		"none:** read:*.go none:/vendor": {rules.View: "a/ a/b/", rules.Read: "a/b/c.go", rules.None: "a/c vendor/ vendor/a.go"},
		"none:/data read:/data/*/public": {rules.View: "data/ data/x/", rules.Read: "data/x/public/y", rules.None: "data/x/y/ data/z"},
		"read:.":                         {rules.Read: "./ a/b"},
		"read:a:b":                       {rules.Read: "a:b"},
	} {
		t.Run(texts, func(t *testing.T) { want.check(t, newSet(t, "full-access", strings.Fields(texts)...)) })
	}
}

func TestMistakesNameTheFix(t *testing.T) {
	for text, fix := range map[string]string{
		"*.pem": `"none:*.pem"`, "read=docs": `"read:docs"`, "*.pem:none": `"none:*.pem"`, "raed:a": `did you mean "read"`,
		"hide:a": `did you mean "none"`, "zzz:a": "none, view, read, write", "none:": "empty", "none:!a": "no negation",
		"none:[a": "never closed", "none:{a,b": "never closed", "none:[z-a]": "backwards", "none:../a": "inside the folder",
		"none:~/.ssh": "inside the folder", "none:/workspace/a/**": `"/a/**"`, `none:config\prod`: `"config/prod"`,
		"none:a//b": "empty name", `none:"*.pem"`: "write *.pem", "none:*.pem,*.crt": "a rule of its own", "none:a\tb": "control",
		`none:a\`: "backslash", "none:" + strings.Repeat("a", 5000): "longer than",
	} {
		if _, err := rules.Parse(text, ""); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("Parse(%.30q) gave %v, want it to say %s", text, err, fix)
		}
	}
}

func TestFoldCase(t *testing.T) {
	set := newSet(t, "develop", "none:/Café/", "read:[A-C].TXT").ReadOnly("Towline.toml", "it is the config file")
	levels{rules.Write: ".ENV SECRETS/a towline.toml"}.check(t, set)
	levels{
		rules.None:  ".ENV Secrets/a a.\u212aEY a.key. CAFE\u0301/x .e\u200cnv",
		rules.Read:  "b.txt TOWLINE.TOML",
		rules.Write: ".ENV.Example",
	}.check(t, set.FoldCase())
}

func TestReadOnly(t *testing.T) {
	base := newSet(t, "full-access", "none:/c/hidden")
	set := base.ReadOnly("c/[a].toml", "it is the config file").ReadOnly("c/hidden", "").ReadOnly("w/tree", "")
	levels{rules.Read: "c/[a].toml w/tree/ w/tree/HEAD", rules.Write: "c/ c/a.toml", rules.None: "c/hidden"}.check(t, set)
	levels{rules.Write: "c/[a].toml"}.check(t, base)
	if set.AllWritable("w") || !set.AllWritable("x") || set.AnyWritable("w/tree") {
		t.Error("a directory around a read-only path could be renamed, or one inside it written")
	}
	if why := set.Explain("c/[a].toml", false).Reason; why != "never writable: it is the config file" {
		t.Errorf("reason: %s", why)
	}
}

// The workspace relies on these three facts, whatever the rules are.
func TestDirectoriesAgreeWithTheirContent(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	join := func(most int, parts ...string) string {
		names := make([]string, 1+random.IntN(most))
		for i := range names {
			names[i] = parts[random.IntN(len(parts))]
		}
		return strings.Join(names, "/")
	}
	for range 500 {
		var texts []string
		for range random.IntN(5) {
			texts = append(texts, join(1, "none:", "view:", "read:", "write:")+join(1, "", "/")+join(3, "a", "b", "*", "**", "secrets")+join(1, "", "/"))
		}
		set := newSet(t, join(1, rules.Presets()...), texts...)
		for range 100 {
			name, isDir := join(5, "a", "b", "secrets", "node_modules", "output", ".env", ".env.example"), random.IntN(2) == 0
			level := set.Level(name, isDir)
			for dir := name; dir != "."; {
				dir = path.Dir(dir)
				if level > rules.None && set.Level(dir, true) == rules.None ||
					level == rules.Write && !set.AnyWritable(dir) || level < rules.Write && set.AllWritable(dir) {
					t.Fatalf("%s with %q: %s is %v, which %s contradicts", set.Preset(), texts, name, level, dir)
				}
			}
		}
	}
}

func TestLevelDoesNotAllocate(t *testing.T) {
	set := newSet(t, "develop")
	if n := testing.AllocsPerRun(100, func() { set.Level("src/net/http/internal/server.go", false) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkLevel(b *testing.B) {
	set := newSet(b, "develop")
	for b.Loop() {
		set.Level("src/net/http/internal/server.go", false)
	}
}

func Example() {
	rule, _ := rules.Parse("read:/docs", "--rule")
	set, _ := rules.New("develop", rule)
	for _, name := range []string{"main.go", "docs/guide.md", "api/.env"} {
		why := set.Explain(name, false)
		fmt.Println(name, why.Level, why.Reason)
	}
	// Output:
	// main.go write by the rule write:** (preset develop)
	// docs/guide.md read by the rule read:/docs (--rule)
	// api/.env none by the rule none:.env* (preset develop)
}
