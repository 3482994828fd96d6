package merge

import (
	"fmt"
	"testing"
)

func TestText(t *testing.T) {
	const conflict = "<conflict>"
	for _, c := range []struct{ name, base, ours, theirs, want string }{
		{"apart", "a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"},
		{"insert and delete", "a\nb\nc\n", "x\na\nb\nc\n", "a\nb\n", "x\na\nb\n"},
		{"shared edit", "a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"},
		{"BOM, CRLF, no last newline", "\ufeffa\r\nb\r\nc", "\ufeffA\r\nb\r\nc", "\ufeffa\r\nb\r\nC", "\ufeffA\r\nb\r\nC"},
		{"same line", "a\n", "b\n", "c\n", conflict},
		{"next lines", "a\nb\n", "A\nb\n", "a\nB\n", conflict},
		{"both append", "a\n", "a\nb\n", "a\nc\n", conflict},
		{"binary", "\x00\nb\nc\n", "\x00!\nb\nc\n", "\x00\nb\nC\n", conflict},
		{"binary on one side", "\x00", "\x00", "\x00!", "\x00!"},
	} {
		for _, sides := range [][2]string{{c.ours, c.theirs}, {c.theirs, c.ours}} {
			got, clean := Text([]byte(c.base), []byte(sides[0]), []byte(sides[1]))
			if !clean {
				got = []byte(conflict)
			}
			if string(got) != c.want {
				t.Errorf("%s: got %q, want %q", c.name, got, c.want)
			}
		}
	}
}

func TestManyEditsMergeWithOneAmongThem(t *testing.T) {
	version := func(renamed, middle string) []byte {
		var text []byte
		for i := range 400 {
			text = fmt.Appendf(text, "%s(%d)\nabove %[2]d\n", renamed, i)
			if i == 200 {
				text = append(text, middle...)
			}
			text = fmt.Appendf(text, "below %d\n", i)
		}
		return text
	}
	merged, ok := Text(version("old", ""), version("new", ""), version("old", "the owner's\n"))
	if !ok || string(merged) != string(version("new", "the owner's\n")) {
		t.Errorf("merged is %v, and the text %.80q", ok, merged)
	}
}
