package textfile

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
)

// replace edits a file whose encoding nobody names.
func replace(content []byte, old, new string, all bool) ([]byte, int, error) {
	edited, err := Charset("").Replace(content, old, new, all)
	return edited.Content, edited.Count, err
}

func TestDecode(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 "UTF-8: ",
		"é\x1b[0m\r\n":                     "UTF-8: é\x1b[0m\r\n",
		"\xef\xbb\xbfé":                    "UTF-8 with BOM: é",
		"\xff\xfe\xe9\x00=\xd8\x00\xde":    "UTF-16LE: é😀",
		"\xfe\xff\x00\xe9\xd8=\xde\x00":    "UTF-16BE: é😀",
		"a\x00b\x00c\x00\n\x00":            "UTF-16LE: abc\n",
		"\x00a\x00b\x00c\x00\n":            "UTF-16BE: abc\n",
		"caf\xe9 \x80\x81":                 "Latin-1: café €\u0081",
		"é and è, but \xff":                "UTF-8: é and è, but \ufffd",
		"\x89PNG\r\n\x1a\n\x00\x00":        "binary",
		"\x1f\x8b\x08\x01\x02\x9c":         "binary",
		"\xff\xfe\x00\x00a\x00\x00\x00":    "binary",
		"\x01\x00\x02\x00\x03\x00\x04\x00": "binary",
	} {
		text, enc, ok := Decode([]byte(content))
		got := enc.String() + ": " + text
		if !ok {
			got = "binary"
		}
		if got != want {
			t.Errorf("Decode(%q) = %q, want %q", content, got, want)
		}
	}
}

func TestReplace(t *testing.T) {
	for _, c := range []struct{ name, content, old, new, want string }{
		{"plain", "a\nb\nc", "b", "$1\n", "a\n$1\n\nc"},
		{"CRLF", "a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"},
		{"CRLF given", "a\r\nb\r\n", "a\r\nb", "a\nx\r\nb", "a\r\nx\r\nb\r\n"},
		{"CRLF, last line", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"CRLF, from a break", "a\r\nb\r\n", "\nb", "", "a\r\n"},
		{"CRLF, half of a break", "a\r\nb\r\n", "a\r", "x\r", "x\r\nb\r\n"},
		{"CRLF into LF", "a\nb\n", "a", "x\r\ny", "x\ny\nb\n"},
		{"CR alone", "a\rb\r", "a\nb", "x\ny", "x\ry\r"},
		{"mixed", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", "A\r\nb\nc\r\nD\n"},
		{"mixed, inserting", "a\r\nb\nc\r\n", "a\nb\nc", "a\nx\nb\nc", "a\r\nx\nb\nc\r\n"},
		{"endings on purpose", "a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
		{"BOM", "\ufeffab", "a", "x", "\ufeffxb"},
		{"BOM copied", "\ufeffab", "\ufeffa", "x", "\ufeffxb"},
		{"UTF-16LE", "\xff\xfea\x00\r\x00\n\x00\x00\xd8", "a", "é\n", "\xff\xfe\xe9\x00\r\x00\n\x00\r\x00\n\x00\x00\xd8"},
		{"UTF-16BE", "\xfe\xff\x00a", "a", "😀", "\xfe\xff\xd8=\xde\x00"},
		{"Latin-1", "caf\xe9 \x81\xfc", "é", "è€", "caf\xe8\x80 \x81\xfc"},
		{"stray byte", "é \xff a", "a", "u", "é \xff u"},
		{"stray byte, confirmed", "é \xff a", "é", "ü", "ü \xff a"},
	} {
		got, n, err := replace([]byte(c.content), c.old, c.new, false)
		if string(got) != c.want || n != 1 || err != nil {
			t.Errorf("%s: %q, %d, %v; want %q", c.name, got, n, err, c.want)
		}
	}
	if got, n, _ := replace([]byte("a\r\na\na"), "a", "x\ny", true); string(got) != "x\r\ny\r\nx\ny\nx\ny" || n != 3 {
		t.Errorf("all: %q, %d", got, n)
	}
}

func TestFailuresSayWhatToDo(t *testing.T) {
	code := "package a\r\n\r\nfunc total(items []int) int {\r\n\treturn sum(items)\r\n}\r\n// aaa\r\n"
	for _, c := range []struct{ content, old, new, want string }{
		{code, "func total(items []int) int {\n    return sum(items)", "", "differ only in spaces or tabs, so copy them exactly:\n     2\t\n     3\tfunc total"},
		{code, "return sum(item)", "", "nearest lines are:\n     3\tfunc total(items []int) int {\n     4\t\treturn sum(items)\n     5\t}"},
		{code, "qqq", "", "read the file again"},
		{"", "\n", "", "read the file again"},
		{code, "items", "", "2 times, so nothing was changed; add the lines around the one that you mean, or set all. It starts at:\n     3\tfunc total(items []int) int {\n     4\t"},
		{code, "aa", "", "2 times"},
		{code, "", "", "empty"},
		{"a\x00", "a", "b", "binary"},
		{"caf\xe9", "caf", "世", "Latin-1, which has no '世'"},
	} {
		if got, _, err := replace([]byte(c.content), c.old, c.new, false); got != nil || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("replacing %q: %q, %v; want %q", c.old, got, err, c.want)
		}
	}
	if _, _, err := replace(bytes.Repeat([]byte("a"), 1<<10), "a", strings.Repeat("b", 1<<20), true); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a gigabyte of replacements gave %v", err)
	}
}

func TestEditsKeepTheRest(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	text := func(most int, parts ...string) (text string) {
		for range random.IntN(most) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	encodings := []Encoding{
		{}, {charset: utf8Charset, bom: true}, {charset: utf16LE, bom: true}, {charset: utf16BE, bom: true},
		{charset: Fallback},
	}
	for range 3000 {
		enc := encodings[random.IntN(len(encodings))]
		body := "é\r\n" + text(12, "a", "b", "é", "\n", "\r\n") + "\n."
		old, new := text(4, "a", "b", "\n")+text(2, "a", "\n"), text(5, "a", "b", "\n")
		content, _ := enc.Encode(body)
		replace := func(content []byte, old, new string, all bool) ([]byte, int, error) {
			edited, err := enc.charset.Replace(content, old, new, all)
			return edited.Content, edited.Count, err
		}
		if _, _, err := replace(content, old, new, false); old == "" {
			continue
		} else if _, several := errors.AsType[*AmbiguousError](err); !several && strings.Count(withLF(body), old) > 1 {
			t.Fatalf("%q in %q: %v", old, body, err)
		}
		edited, n, err := replace(content, old, new, true)
		if _, none := errors.AsType[*NoMatchError](err); n != strings.Count(withLF(body), old) || none != (n == 0) {
			t.Fatalf("%q in %q: %d, %v", old, body, n, err)
		}
		got, gotEnc, _ := enc.charset.Decode(edited)
		if n > 0 && (gotEnc != enc || withLF(got) != strings.ReplaceAll(withLF(body), old, new) || old == new && !bytes.Equal(edited, content)) {
			t.Fatalf("%q to %q in %q (%v) gave %q (%v)", old, new, body, enc, got, gotEnc)
		}
	}
}
