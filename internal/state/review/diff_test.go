//go:build linux

package review

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
)

func TestDiffsAreTruthful(t *testing.T) {
	const file, link = unix.S_IFREG | 0o644, unix.S_IFLNK | 0o777
	const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\xfe\xff"
	nuls := strings.Repeat("\x00", 100)
	for name, c := range map[string]struct {
		oldMode, mode uint32
		old, now      string
		lines, notes  string
	}{
		"a file becomes a link": {file, link, "x\n", "x\n", "-x\n", `a file becomes a symbolic link to "x\n"`},
		"a link is moved": {
			link, link, "a", "b", "", `a symbolic link to "a" becomes a symbolic link to "b"`,
		},
		"mode":             {file, file | 0o111, "a\n", "a\n", "", "mode 644 becomes 755"},
		"CRLF":             {file, file, "a\r\nb\r\n", "a\r\nc\r\n", " a\n-b\n+c\n", ""},
		"to CRLF":          {file, file, "a\n", "a\r\n", "", "line endings change from LF to CRLF"},
		"one CR":           {file, file, "a\nb\n", "a\r\nb\n", "-a\n+a\r\n b\n", ""},
		"one NUL":          {file, file, "a\n", "a\n//\x00\nrun()\n", " a\n+//\x00\n+run()\n", ""},
		"many NULs":        {0, file, "", "run()//" + nuls + "\n", "+run()//" + nuls + "\n", ""},
		"Latin-1":          {file, file, "\xe9\n", "\xe8\n", "-\xe9\n+\xe8\n", ""},
		"UTF-16":           {file, file, "\xff\xfea\x00\n\x00", "\xff\xfeb\x00\n\x00", "-a\n+b\n", ""},
		"only the mark":    {file, file, "\xff\xfea\x00b\x00\n\x00", "\xfe\xff\x00a\x00b\x00\n", "", "the encoding"},
		"no last break":    {file, file, "a\n", "a", "-a\n+a\n\\ No newline at end of file\n", ""},
		"binary":           {0, file, "", png, "", "binary, from 0 to 22 bytes"},
		"binary to source": {file, file, png, "run()\n", "+run()\n", "it was binary, of 22 bytes"},
	} {
		net := fsguard.Net{Before: []byte(c.old), After: []byte(c.now)}
		d := compare(c.oldMode, c.mode, net)
		_, lines, _ := strings.Cut(d.Hunks, "@@\n")
		notes := strings.Join(d.Notes, "; ")
		if lines != c.lines || !strings.HasPrefix(notes, c.notes) || c.notes == "" && notes != "" {
			t.Errorf("%s: got %q with %q, want %q with %q", name, lines, notes, c.lines, c.notes)
		}
	}
}

func TestManyEditsAreCountedExactly(t *testing.T) {
	old := numbered(1, 3000)
	now := strings.ReplaceAll(old, "7\n", "7, changed\n")
	d := compare(unix.S_IFREG, unix.S_IFREG, fsguard.Net{Before: []byte(old), After: []byte(now)})
	if d.Added != 300 || d.Removed != 300 || !strings.Contains(d.Hunks, "@@ -2994,7 +2994,7 @@\n") {
		t.Errorf("got +%d -%d", d.Added, d.Removed)
	}
}

func TestTheAgentsTextStaysText(t *testing.T) {
	const nasty = "x\x1b[2J\r\u202e"
	row := Row{Path: nasty, Reason: nasty, Clash: nasty}
	d := Diff{Hunks: "@@\n+" + nasty + "\n", Notes: []string{nasty}}
	part := Part{
		Files: []File{{Row: Row{Path: nasty}, From: nasty, SharedWith: []string{nasty}, Diff: d}},
		Folds: []Fold{{Row: row}},
		Git: []Repository{{
			Row: row, Refs: []Ref{{nasty, nasty, nasty}}, Notes: []string{nasty},
			Commits: []Commit{{nasty, nasty, fmt.Sprint(nasty, "\n\n", nasty)}},
		}},
	}
	review := Review{
		Task: Task{Label: nasty}, Part: part, Clashes: []Clash{{Row: row, Yours: d, Agents: d}},
		SetAside: []Aside{{Request: nasty, Reason: nasty, Part: part}},
		Commands: []Command{{Text: nasty, Error: nasty}},
	}
	if text := review.Text(Style{}); strings.ContainsAny(text, "\x1b\r\u202e") {
		t.Errorf("got %q", text)
	}
}
