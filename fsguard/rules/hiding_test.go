package rules_test

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/towline-dev/towline/fsguard/rules"
)

func TestDevelopHidesCopiesOfEverySecret(t *testing.T) {
	set := newSet(t, "develop")
	forms := []string{
		"#%s#", ".#%s", "%s~", "%s.~2~", ".%s.swp", ".%s.swo", ".%s.un~", ".%s.kate-swp", "%s___jb_old___", "._%s",
		"%s.bak", "%s.BAK", "%s.bak2", "%s.old", "%s_old", "%s-backup", "%s.orig", "%s.save.1", "%s.1",
		"%s.2026-01-31_10:15.bak", "%s copy", "%s copy 2", "%s - Copy", "%s (1)", "Copy of %s",
		"%s.txt", "%s.local", "%s (another copy)", "%s (Ada's conflicted copy 2026-01-31)",
		"%s.sync-conflict-20260131-101500-K3F7QAB",
	}
	for _, pattern := range set.Hidden() {
		secret, isDir := strings.CutSuffix(strings.ReplaceAll(pattern, "*", "x"), "/")
		for _, form := range forms {
			name := "app/" + fmt.Sprintf(form, secret)
			if set.Level(name, isDir) != rules.None || set.FoldCase().Level(strings.ToUpper(name), isDir) != rules.None {
				t.Errorf("%q is not hidden", name)
			}
		}
	}
	levels{
		rules.None: `prod.env docker/db.env #.env# .ssh.bak/config secrets~/example.env .env.prod.example.env`,
		rules.Write: `env.go keyboard.key.ts .env.example #.env.example# example.env app.sample.env sample.env.bak
			prod.env.js vite-env.d.ts my.env/ my.env/bin/python id_rsa.pub.bak main.go~ secrets_old.py secrets.bak
			secrets-manager/ monkey.bak ~ # 2026 .bak node_modules/p/test.key.bak .git/refs/heads/secrets-old/x`,
	}.check(t, set)
	const reason = "as a copy of what is hidden by the rule none:*.key (preset develop)"
	if why := set.Explain("a.key~", false).Reason; why != reason {
		t.Errorf("reason: %s", why)
	}

	// The owner's rules, and the other presets, mean exactly what they say.
	levels{rules.Write: "a.db~ a.key.bak"}.check(t, newSet(t, "develop", "none:*.db", "write:/a.key.bak"))
	levels{rules.Read: "a.key~ prod.env"}.check(t, newSet(t, "agent-safe"))
}

func TestWritableOnly(t *testing.T) {
	set := newSet(t, "develop", "read:/web/vendor", "write:/docs").WritableOnly("web", "app/[id]/page.js")
	levels{
		rules.Write: "web/ web/a/b app/[id]/page.js",
		rules.Read:  "./ lib/a webs web/vendor/a docs/a app/ app/i/page.js",
		rules.None:  ".env web/.env web/secrets/a web/a.key~",
	}.check(t, set)
	levels{rules.Write: "WEB/a", rules.Read: "LIB/a"}.check(t, set.FoldCase())
	if !set.AnyWritable("app") || set.AnyWritable("lib") || set.AllWritable("app") {
		t.Error("a directory disagrees with what is in it")
	}
	levels{rules.Write: "web/a", rules.Read: "output/a", rules.None: "web/.env"}.
		check(t, newSet(t, "agent-safe").WritableOnly("web"))
	levels{rules.Write: "web/a", rules.Read: "a web/towline.toml"}.
		check(t, newSet(t, "read-only").ReadOnly("web/towline.toml", "").WritableOnly("web"))
}

func TestReopenings(t *testing.T) {
	folder := fstest.MapFS{"Makefile": {}, "conf.d/a": {}}
	const all = "**/.env* **/secrets/** **/*.key"
	for texts, want := range map[string]string{
		"none:/data":                     "",
		"read:/Makefile read:/go.mod":    "",
		"none:/data write:/.env.test":    "write:/.env.test opens **/.env*",
		"read:** write:/web":             "read:** opens " + all + "; write:/web opens " + all,
		"read:/conf.d":                   "read:/conf.d opens " + all,
		"write:*.md":                     "write:*.md opens **/.env* **/secrets/**",
		"none:*.db write:/web":           "write:/web opens " + all + " *.db",
		"none:/data read:/data/public":   "read:/data/public opens " + all,
		"none:*.log write:/keep.log":     "",
		"write:/.env.test none:**/.env*": "",
	} {
		var got []string
		for _, r := range newSet(t, "agent-safe", strings.Fields(texts)...).Reopenings(folder) {
			got = append(got, r.Rule.String()+" opens "+strings.Join(r.Patterns, " "))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s:\n got %q\nwant %s", texts, got, want)
		}
	}
	if got := newSet(t, "develop", "read:/node_modules").Reopenings(folder); got != nil {
		t.Errorf("where the preset hides nothing: %v", got)
	}
	if got := newSet(t, "develop", "read:**", "none:/a", "none:/b", "read:/b").Hidden(); !slices.Equal(got, []string{"/a"}) {
		t.Errorf("still hidden: %q", got)
	}
}

func randomPath(random *rand.Rand, most int, parts ...string) string {
	names := make([]string, 1+random.IntN(most))
	for i := range names {
		names[i] = parts[random.IntN(len(parts))]
	}
	return strings.Join(names, "/")
}

func TestWhatThePresetHidesIsHiddenOrReported(t *testing.T) {
	random, preset := rand.New(rand.NewPCG(5, 6)), newSet(t, "develop")
	for range 300 {
		var texts []string
		for range random.IntN(4) {
			level := randomPath(random, 1, "none:", "view:", "read:", "write:")
			texts = append(texts, level+randomPath(random, 3, "a", "b", "*", "**", "secrets"))
		}
		set := newSet(t, "develop", texts...).WritableOnly(randomPath(random, 2, "a", "b", "."))
		for range 100 {
			name := randomPath(random, 4, "a", "b", "secrets", "node_modules", ".env", "a.key~")
			level := set.Level(name, false)
			_, exposed := set.Exposes(name)
			if level > rules.None && preset.Level(name, false) == rules.None && !exposed || exposed && level == rules.None {
				t.Fatalf("with %q, %s is %v and exposed is %v", texts, name, level, exposed)
			}
			for dir := name; dir != "."; {
				dir = path.Dir(dir)
				if exposed && !set.MayExpose(dir) || level == rules.Write && !set.AnyWritable(dir) ||
					level < rules.Write && set.AllWritable(dir) {
					t.Fatalf("with %q, %s contradicts %s", texts, dir, name)
				}
			}
		}
	}
}

func TestADeepPathIsJudgedLikeAShallowOne(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 300 {
		pattern := "**/" + randomPath(random, 3, "a", "b", "**") + "/a" + randomPath(random, 1, "", "/")
		set := newSet(t, "develop", "read:"+pattern)
		for range 50 {
			name := randomPath(random, 6, "a", "b", "secrets", ".git", "refs", "a.env", "example.env")
			isDir := random.IntN(2) == 0
			deep := strings.Repeat("z/", 20+random.IntN(8)) + name
			if got, want := set.Level(deep, isDir), set.Level(name, isDir); got != want {
				t.Fatalf("with %s, %s is %v, and %v nearer the top", pattern, deep, got, want)
			}
		}
	}
}

// Each name here is the last of a pattern of the preset, which is the worst case.
func BenchmarkDeepLevel(b *testing.B) {
	set := newSet(b, "develop")
	for _, depth := range []int{8, 80, 800} {
		name := strings.Repeat("logs/", depth) + "a"
		b.Run(fmt.Sprint(depth), func(b *testing.B) {
			for b.Loop() {
				set.Level(name, false)
			}
		})
	}
}

func TestBracesCannotMultiplyTheRulesWithoutLimit(t *testing.T) {
	rule := rules.Rule{Level: rules.None, Pattern: strings.Repeat("{a,b}", 8)}
	_, err := rules.New("develop", slices.Repeat([]rules.Rule{rule}, 257)...)
	if err == nil || !strings.Contains(err.Error(), "more than 65536 patterns") {
		t.Errorf("got %v", err)
	}
}
