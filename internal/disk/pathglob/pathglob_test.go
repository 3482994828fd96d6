package pathglob

import (
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"*.go", "a.go .go d/e/a.go \xff\n.go", "a.gox a.go/b go"},
		{"/a", "a", "b/a a/b"},
		{"a/b", "a/b", "x/a/b"},
		{"**/a/b", "a/b x/y/a/b a/a/b", "a/x/b"},
		{"a/**/b", "a/b a/x/y/b a/b/b", "a x/a/b"},
		{"a/**", "a/b a/b/c", "a b/c"},
		{"a**b", "ab axxb", "a/b"},
		{"a*a", "aa aba", "a"},
		{"?.[a-c]", "é.b \xff.a", "ab.c x.d"},
		{"[!a][]][[:digit:]-]", "b]1 c]-", "a]1 b]x"},
		{`\*\[`, "*[", "a["},
		{"d/", "", "d"},
	} {
		p, err := Compile(c.pattern)
		if err != nil {
			t.Fatalf("%q: %v", c.pattern, err)
		}
		for want, paths := range map[bool]string{true: c.matches, false: c.misses} {
			for name := range strings.FieldsFuncSeq(paths, func(r rune) bool { return r == ' ' }) {
				if p.Match(Split(nil, name), false) != want {
					t.Errorf("%q matches %q: want %v", c.pattern, name, want)
				}
				if want && !p.CanEndIn(name[len(name)-1]) {
					t.Errorf("%q cannot end as %q does", c.pattern, name)
				}
			}
		}
	}
}

func TestNamesMatchAsInTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(parts ...string) (text string) {
		for range 1 + random.IntN(6) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 20000 {
		pattern, name := word("a", "b", "é", "*", "?", "[ab]", "[^a]"), word("a", "b", "é")
		p, err := Compile(pattern)
		if err != nil {
			t.Fatal(err)
		}
		if want, _ := path.Match(pattern, name); p.Match([]string{name}, false) != want {
			t.Fatalf("%q matches %q: want %v", pattern, name, want)
		}
	}
}

func TestManyStarsStayQuick(t *testing.T) {
	p, _ := Compile(strings.Repeat("**/a*a*a*a*a*a*a*a*a*/", 30) + "b/*")
	if p.Match(slices.Repeat([]string{strings.Repeat("a", 50)}, 200), false) {
		t.Error("matched without a b")
	}
}

func TestExpand(t *testing.T) {
	for pattern, want := range map[string]string{
		"*.{go,md}": "*.go *.md", "{a,b{c,d}}": "a bc bd", "{{name}}": "{{name}}", `\{a,b}`: `\{a,b}`, "[{]{,x}": "[{] [{]x",
	} {
		got, err := Expand(pattern)
		slices.Sort(got)
		if err != nil || strings.Join(slices.Compact(got), " ") != want {
			t.Errorf("Expand(%q) = %q, %v", pattern, got, err)
		}
	}
	for _, pattern := range []string{"{a,b", strings.Repeat("{a,b}", 40)} {
		if _, err := Expand(pattern); err == nil {
			t.Errorf("Expand(%q) succeeded", pattern)
		}
	}
}

func TestFold(t *testing.T) {
	for a, b := range map[string]string{".ENV": ".env", "a.\u212aEY": "a.key", "CAFE\u0301": "café", ".g\u200cit": ".git", "\xffA": "\xffa"} {
		if Fold(a) != b {
			t.Errorf("Fold(%q) = %q, want %q", a, Fold(a), b)
		}
	}
}
