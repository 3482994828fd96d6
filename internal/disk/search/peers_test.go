package search

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

var sourcePatterns = []string{
	`ErrUnexpectedEOF`, `func \w+\(ctx context\.Context`, `(?i)deadline exceeded|sticky`, `^type [A-Z]\w* interface \{$`,
	`TODO|FIXME|XXX`, `\b[0-9]{10}\b`, `[A-Z]{3}[a-z]{4}[A-Z]{2}`, `\p{Han}`, `"\w\s\W\d"|\bé\w+`, `no such text anywhere`,
}

func goSource(t testing.TB) string {
	testenv.Need(t, "go", "rg")
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(strings.TrimSpace(string(root)), "src")
}

func ripgrep(t testing.TB, dir, pattern string) (places []string) {
	cmd := exec.Command("rg", "--no-config", "--hidden", "--no-require-git", "--no-ignore-parent", "--no-ignore-global", "--crlf", "-n0", "-e", pattern, ".")
	cmd.Dir = dir
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		name, rest, _ := strings.Cut(line, "\x00")
		number, _, _ := strings.Cut(rest, ":")
		places = append(places, strings.TrimPrefix(name, "./")+":"+number)
	}
	return places
}

// Set TOWLINE_TEST_WHOLE_TREE to search all of Go's source, not only package net.
func TestSameMatchesAsRipgrep(t *testing.T) {
	dir := goSource(t)
	if os.Getenv("TOWLINE_TEST_WHOLE_TREE") == "" {
		dir = filepath.Join(dir, "net")
	}
	for i, pattern := range sourcePatterns {
		matches, truncated, err := Grep(t.Context(), os.DirFS(dir), Query{Pattern: pattern, Limit: protocol.MaxEntries})
		var got []string
		for _, m := range matches {
			got = append(got, fmt.Sprintf("%s:%d", m.Path, m.Line))
		}
		want := ripgrep(t, dir, pattern)
		slices.Sort(got)
		slices.Sort(want)
		if err != nil || truncated || !slices.Equal(got, want) || len(got) == 0 && i < len(sourcePatterns)-1 {
			t.Errorf("%s: %d matches, and ripgrep has %d (truncated: %v, %v)", pattern, len(got), len(want), truncated, err)
		}
	}
}

func TestSameMatchesAsPackageRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	text := func(most int, parts ...string) (text string) {
		for range 1 + random.IntN(most) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 1500 {
		pattern := text(5, "a", "ab", "sk", "é", "Éa", " ", ".", "a*", "(ab)?", "(ba)+", "(ab|sk)", "(ab){0,2}", "|", "^", "$", `\b`, `\B`, `\s`, "[^a]", "(?i)", `a\x{fffd}`)
		// The first line keeps the stray bytes from making it Latin-1.
		content := strings.Repeat("€", 60) + "\n" + text(60, "a", "b", "ab", "B", "sk", "S", "\u017f", "\u212a", "é", "É", " ", "\xff", "\n", "\n")
		if strings.Contains(strings.ToLower(pattern), `\b`) { // which is ASCII there
			content = strings.NewReplacer("é", "", "É", "", "\u017f", "", "\u212a", "").Replace(content)
		}
		re := regexp.MustCompile(pattern)
		var got, want []int
		for i, line := range slices.Collect(strings.Lines(content)) {
			if re.MatchString(strings.TrimSuffix(line, "\n")) {
				want = append(want, i+1)
			}
		}
		matches, _, err := Grep(t.Context(), files(map[string]string{"f": content}), Query{Pattern: pattern})
		for _, m := range matches {
			got = append(got, m.Line)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q in %q: lines %v, %v; want %v", pattern, content, got, err, want)
		}
	}
}

// Only a long text is searched in lanes, and for eight places at a time.
func TestSameMatchesAsPackageRegexpInLongTexts(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	pick := func(parts ...string) string { return parts[random.IntN(len(parts))] }
	for range 150 {
		pattern := pick("", "", "(?i)", "^")
		for range 2 + random.IntN(3) {
			pattern += pick("te", "sE", "Q", "e0", "[a-e]", "[A-Z]{2}", "[0-9]+", "[^t]", "(et|Qs)", "é", " ")
		}
		pattern += pick("", "", "$")
		re, ending, oddity := regexp.MustCompile(pattern), pick("\n", "\n", "\r\n"), pick("e", "é", "\u017f")
		var content strings.Builder
		var want []int
		for number := 1; number <= 400; number++ {
			line := make([]byte, random.IntN(40))
			if random.IntN(150) == 0 {
				line = make([]byte, random.IntN(3*laneSize))
			}
			for i := range line {
				line[i] = "tesTESQq0 xy\x10"[random.IntN(13)]
			}
			if random.IntN(50) == 0 {
				line = slices.Insert(line, len(line)/2, []byte(oddity)...)
			}
			if re.Match(line) || ending == "\r\n" && re.Match(append(line, '\r')) {
				want = append(want, number)
			}
			content.WriteString(string(line) + ending)
		}
		matches, _, err := Grep(t.Context(), files(map[string]string{"f": content.String()}), Query{Pattern: pattern})
		var got []int
		for _, m := range matches {
			got = append(got, m.Line)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q: lines %v, %v; want %v", pattern, got, err, want)
		}
	}
}

func TestMoreStatesThanFit(t *testing.T) {
	random, content := rand.New(rand.NewPCG(9, 10)), make([]byte, 10000)
	for i := range content {
		content[i] = "ab"[random.IntN(2)]
	}
	fsys := files(map[string]string{"f": string(content) + "\n" + string(content) + "a" + strings.Repeat("b", 20) + "c"})
	if matches, _, err := Grep(t.Context(), fsys, Query{Pattern: "a[ab]{20}c"}); len(matches) != 1 || matches[0].Line != 2 {
		t.Errorf("%.100v, %v", matches, err)
	}
}

func BenchmarkGoSource(b *testing.B) {
	dir := goSource(b)
	for i, pattern := range sourcePatterns {
		b.Run(fmt.Sprint(i, "/grep"), func(b *testing.B) {
			for b.Loop() {
				if _, _, err := Grep(b.Context(), os.DirFS(dir), Query{Pattern: pattern, Limit: protocol.MaxEntries}); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(fmt.Sprint(i, "/ripgrep"), func(b *testing.B) {
			for b.Loop() {
				ripgrep(b, dir, pattern)
			}
		})
	}
}
