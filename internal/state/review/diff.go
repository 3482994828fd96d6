//go:build linux

package review

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/text/linediff"
)

// compare returns the difference between a path's versions. Whatever it leaves out of the lines is in a note.
func compare(oldMode, mode uint32, net fsguard.Net) (d Diff) {
	d.noteModes(oldMode, mode, net)
	// A link's target is no line of the file that it replaces.
	if !isRegular(oldMode) {
		net.Before = nil
	}
	if !isRegular(mode) {
		net.After = nil
	}
	old, oldIsText := decode(net.Before)
	now, isText := decode(net.After)
	switch {
	case net.Stale:
		d.notef("it has changed again since it was listed")
	case net.Omitted:
		d.notef("not shown: it is over 1 MiB, or is no longer kept")
	case bytes.Equal(net.Before, net.After):
	case !oldIsText && !isText, !isText && net.Before == nil, !oldIsText && net.After == nil:
		d.notef("binary, from %d to %d bytes", len(net.Before), len(net.After))
	default:
		if !oldIsText {
			d.notef("it was binary, of %d bytes", len(net.Before))
		}
		if !isText {
			d.notef("it becomes binary, of %d bytes", len(net.After))
		}
		d.compareTexts(old, now)
	}
	if net.FromFolder {
		d.notef("compared with the folder's present version")
	}
	if net.Mixed {
		d.notef("includes edits that someone else made in between")
	}
	return d
}

func (d *Diff) notef(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

func isRegular(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFREG }

func (d *Diff) noteModes(oldMode, mode uint32, net fsguard.Net) {
	was, is := describe(oldMode, net.Before), describe(mode, net.After)
	switch {
	case oldMode == 0 && mode == 0:
		d.notef("absent")
	case oldMode == 0 && !isRegular(mode):
		d.notef("%s", is)
	case oldMode == 0 && mode&0o111 != 0:
		d.notef("executable")
	case mode == 0 && !isRegular(oldMode):
		d.notef("%s", was)
	case oldMode == 0 || mode == 0:
	case was != is:
		d.notef("%s becomes %s", was, is)
	case oldMode != mode:
		d.notef("mode %03o becomes %03o", oldMode&^unix.S_IFMT, mode&^unix.S_IFMT)
	}
}

func describe(mode uint32, content []byte) string {
	switch mode & unix.S_IFMT {
	case 0:
		return "nothing"
	case unix.S_IFREG:
		return "a file"
	case unix.S_IFDIR:
		return "a directory"
	case unix.S_IFLNK:
		return fmt.Sprintf("a symbolic link to %q", content)
	}
	return "a FIFO or socket"
}

// text is a file's content, and how it was stored.
type text struct {
	lines string
	// encoding is empty unless it is UTF-16. Other bytes stay as they are, so that no change to one is lost.
	encoding string
}

// decode is generous, since a program with stray bytes in it still runs, and the owner must be able to read it.
func decode(content []byte) (t text, ok bool) {
	if !textfile.HasNUL(content) || bytes.HasPrefix(content, []byte("#!")) {
		return text{lines: string(content)}, true
	}
	if lines, encoding, ok := textfile.Decode(content); ok && encoding.Charset().IsUTF16() {
		return text{lines, encoding.String()}, true
	}
	readable, odd := 0, 0
	for _, r := range string(content) {
		switch {
		case r == 0:
		case r != utf8.RuneError && (!unicode.IsControl(r) || unicode.IsSpace(r)):
			readable++
		default:
			odd++
		}
	}
	if readable <= 10*odd {
		return text{}, false
	}
	return text{lines: string(content)}, true
}

func (d *Diff) compareTexts(old, now text) {
	bothHaveLines := old.lines != "" && now.lines != ""
	if bothHaveLines && old.encoding != now.encoding {
		d.notef("the encoding changes from %s to %s", orPlain(old.encoding), orPlain(now.encoding))
	}
	d.Old, d.New = old.lines, now.lines
	// Where a file mixes its endings, each CR stays in sight.
	oldEnding, ending := endingOf(old.lines), endingOf(now.lines)
	if oldEnding != mixed && ending != mixed {
		d.Old, d.New = strings.ReplaceAll(d.Old, "\r\n", "\n"), strings.ReplaceAll(d.New, "\r\n", "\n")
		switch {
		case oldEnding != "" && ending != "" && oldEnding != ending:
			d.notef("line endings change from %s to %s", oldEnding, ending)
		case oldEnding == "" && ending == "CRLF":
			d.notef("CRLF line endings")
		}
	}
	d.Hunks = hunks(linediff.Split(d.Old), linediff.Split(d.New))
	d.Added, d.Removed = strings.Count(d.Hunks, "\n+"), strings.Count(d.Hunks, "\n-")
}

func orPlain(encoding string) string {
	if encoding == "" {
		return "single bytes"
	}
	return encoding
}

const mixed = "mixed"

// endingOf returns "LF", "CRLF" or mixed, or "" for a text with no line break.
func endingOf(lines string) string {
	all, withCR := strings.Count(lines, "\n"), strings.Count(lines, "\r\n")
	switch {
	case all == 0:
		return ""
	case withCR == 0:
		return "LF"
	case withCR == all:
		return "CRLF"
	}
	return mixed
}
