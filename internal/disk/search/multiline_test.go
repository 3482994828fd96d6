package search

import (
	"fmt"
	"strings"
	"testing"
)

func TestOutputAndMultiline(t *testing.T) {
	fsys := files(map[string]string{
		"lf": "a\nb\na\na\na\nx a a\n", "crlf": "\ufeffa\r\nb\r\n", "cr": "a\rb", "wide": "\xff\xfea\x00\n\x00b\x00",
		"binary": "a\nb\x00", "late": "a\nb\n" + strings.Repeat(" ", firstBuffer) + "\x00", "empty": "",
		"huge": strings.Repeat("z", MaxMultiline+1),
	})
	for _, c := range []struct {
		q    Query
		want string
	}{
		{Query{Pattern: `^a\nb$`, Multiline: true}, `cr:1-2 "a\nb" crlf:1-2 "a\nb" lf:1-2 "a\nb" wide:1-2 "a\nb"`},
		{Query{Pattern: "A\nB", Dir: "lf", Multiline: true, Literal: true, IgnoreCase: true}, `lf:1-2 "a\nb"`},
		{Query{Pattern: `b.*?x`, Dir: "lf", Multiline: true}, `lf:2-6 "b\na\na\na\nx a a"`},
		{Query{Pattern: `a\na`, Dir: "lf", Multiline: true}, `lf:3-4 "a\na"`},
		{Query{Pattern: `\Aa|^b\n|x |^a a`, Dir: "lf", Multiline: true}, `lf:1-0 "a" lf:2-0 "b" lf:6-0 "x a a"`},
		{Query{Pattern: `q*`, Dir: "crlf", Multiline: true}, `crlf:1-0 "a" crlf:2-0 "b"`},
		{Query{Pattern: `a\n`, Dir: "lf", Multiline: true, Output: "count"}, `lf:1 x5`},
		{Query{Pattern: `a`, Output: "count", Context: 2}, `cr:1 x1 crlf:1 x1 lf:1 x5 wide:1 x1`},
		{Query{Pattern: `a`, Dir: "lf", Output: "count", Limit: 1}, `lf:1 x5`},
		{Query{Pattern: `b`, Output: "files", Limit: 3}, `cr:2 x1 crlf:2 x1 lf:2 x1 cut`},
		{Query{Pattern: `z`, Multiline: true}, `huge is too large`},
		{Query{Pattern: `a`, Output: "names"}, `output is lines, files or count, not "names"`},
	} {
		var got []string
		if c.q.Pattern == "z" {
			c.q.OnTooLarge = func(path string) { got = append(got, path+" is too large") }
		}
		matches, truncated, err := Grep(t.Context(), fsys, c.q)
		for _, m := range matches {
			if m.Count > 0 {
				got = append(got, fmt.Sprintf("%s:%d x%d%s", m.Path, m.Line, m.Count, m.Text))
			} else {
				got = append(got, fmt.Sprintf("%s:%d-%d %q", m.Path, m.Line, m.EndLine, m.Text))
			}
		}
		if truncated {
			got = append(got, "cut")
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if text := strings.Join(got, " "); text != c.want {
			t.Errorf("%q with output %q gave %s, want %s", c.q.Pattern, c.q.Output, text, c.want)
		}
	}
}
