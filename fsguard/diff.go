//go:build linux

package fsguard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/textfile"
)

// side is one version of a path. Its content is a file's data or a link's target.
type side struct {
	mode    uint32
	content []byte
	// omitted means that it is too large to show, or is no longer kept.
	omitted bool
	// standsIn marks the owner's later version, in place of a base that was not kept.
	standsIn bool
}

// Contents returns both versions of a change from Changes, Commits or Select: a
// file's data or a link's target, and otherwise nothing. For a conflict copy,
// after is the owner's version. A version over 1 MiB, or one that has expired,
// gives EFBIG, and a stale Fingerprint ErrConflict.
func (l Ledger) Contents(change Change) (before, after []byte, err error) {
	found := false
	err = l.sides([]Change{change}, func(_ string, old, now side) error {
		if old.omitted || now.omitted {
			return unix.EFBIG
		}
		before, after, found = old.content, now.content, true
		return nil
	})
	if err == nil && !found {
		err = unix.ENOENT
	}
	return before, after, tree.PathError("diff", change.Path, err)
}

// Diff returns changes in git's unified format. Its text is the agent's, and must
// be escaped for a terminal.
func (l Ledger) Diff(changes []Change) (string, error) {
	var out strings.Builder
	err := l.sides(changes, func(path string, old, now side) error {
		writeDiff(&out, path, old, now)
		return nil
	})
	return out.String(), err
}

// DiffUnchanged is [Ledger.Diff] for changes that have just been listed. It leaves out those that
// are no longer as listed, as when a command is still writing, and returns their paths.
func (l Ledger) DiffUnchanged(changes []Change) (diff string, stale []string, err error) {
	var out strings.Builder
	stale, err = readAroundStale(changes, func(part []Change) error {
		text, err := l.Diff(part)
		if err == nil {
			out.WriteString(text)
		}
		return err
	})
	return out.String(), stale, err
}

// readAroundStale gives read ever smaller parts of the changes, in order, until only the stale ones
// fail. A file that the agent is still writing must not keep the others from being read.
func readAroundStale(changes []Change, read func([]Change) error) (stale []string, err error) {
	err = read(changes)
	if !errors.Is(err, ErrConflict) && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(changes) <= 1 {
		return pathsOf(changes), nil
	}
	first, firstErr := readAroundStale(changes[:len(changes)/2], read)
	second, secondErr := readAroundStale(changes[len(changes)/2:], read)
	return append(first, second...), errors.Join(firstErr, secondErr)
}

// visitor receives both versions of a changed path.
type visitor func(path string, old, now side) error

// sides visits the changes that the ledger may show.
func (l Ledger) sides(changes []Change, visitAll visitor) error {
	visit := func(path string, old, now side) error {
		if !l.shows(path, old.mode, now.mode) {
			return nil
		}
		return visitAll(path, l.filter(path, old), l.filter(path, now))
	}
	own, err := l.ownCommits()
	copies := &conflictFinder{history: l.w.history}
	for len(changes) > 0 && err == nil {
		first, end := changes[0], runLength(changes)
		switch {
		case first.State != Committed && first.State != Conflict:
			err = l.entrySides(changes[:end], visit)
		case !own(first.Group):
		case first.State == Committed:
			err = l.commitSides(changes[:end], visit)
		default:
			err = l.conflictSides(copies, changes[:end], visit)
		}
		changes = changes[end:]
	}
	return err
}

// runLength counts the changes at the start that have one state, and one commit or group.
func runLength(changes []Change) int {
	end := 1
	for end < len(changes) && changes[end].Group == changes[0].Group && changes[end].State == changes[0].State {
		end++
	}
	return end
}

// filter gives the agent a version as it would read it in the workspace.
func (l Ledger) filter(path string, s side) side {
	if !l.agent || !l.w.git.Filters(path) {
		return s
	}
	if shown := l.w.git.Filter(path, bytes.NewReader(s.content), int64(len(s.content))); shown != nil {
		s.content = shown
	}
	return s
}

// read returns a file of the folder or the delta, unless it is also one that is hidden from the reader.
func (l Ledger) read(root *beneath.Root, path string) side {
	s := readSide(root, path)
	if !l.agent {
		return s
	}
	stat, err := root.Lstat(path)
	if err != nil || l.w.linksToSecret(path, &stat) {
		return side{mode: s.mode, omitted: s.mode != 0}
	}
	return s
}

func (l Ledger) entrySides(changes []Change, visit visitor) error {
	w := l.w
	tx, err := w.tree.Begin()
	if err != nil {
		return err
	}
	defer w.end(tx)
	return w.inGroup(changes[0].Group, func(d *delta.Delta) error {
		if err := checkFingerprints(d, changes); err != nil {
			return err
		}
		for _, path := range pathsOf(changes) {
			e := d.Get(path)
			if !l.shows(path, e.Base.Mode, e.Mode) {
				continue
			}
			var old, now side
			if e.BaseFile != nil {
				old = readSide(d.Files, e.BaseFile.Name())
				old.mode = e.Base.Mode
			} else if e.Base.Mode != 0 {
				old = l.read(w.folder, path)
				stat, _ := w.folder.Lstat(path) // zero stands for nothing
				old.standsIn = !tree.IsDir(e.Base.Mode) && history.Identify(&stat) != e.Base
			}
			if e.File != nil {
				now = l.read(d.Files, e.File.Name())
				now.mode = e.Mode
			}
			if err := visit(path, old, now); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l Ledger) commitSides(changes []Change, visit visitor) error {
	wanted := map[string]bool{}
	for _, c := range changes {
		wanted[c.Path] = true
	}
	isWanted := func(path string) bool { return wanted[path] }
	err := l.w.history.Versions(changes[0].Group, isWanted, func(v history.Version) error {
		if v.Private && l.agent {
			v.Old, v.New, v.OldOmitted, v.NewOmitted = nil, nil, true, true
		}
		old := side{mode: v.Before.Mode, content: v.Old, omitted: v.OldOmitted}
		now := side{mode: v.After.Mode, content: v.New, omitted: v.NewOmitted}
		return visit(v.Path, old, now)
	})
	if errors.Is(err, history.ErrNotFound) {
		return notKept{err}
	}
	return err
}

func (l Ledger) conflictSides(copies *conflictFinder, changes []Change, visit visitor) error {
	for _, c := range changes {
		conflict, err := copies.find(c)
		if err != nil {
			return err
		}
		copied, err := l.w.history.OpenConflict(conflict.ID)
		if err != nil {
			return err
		}
		kept := readContent(conflict.Mode, copied)
		if l.agent && l.w.history.IsSecretConflict(conflict.ID) {
			kept = side{mode: conflict.Mode, omitted: true}
		}
		if err := visit(c.Path, l.read(l.w.folder, c.Path), kept); err != nil {
			return err
		}
	}
	return nil
}

func readSide(root *beneath.Root, path string) side {
	stat, err := root.Lstat(path)
	switch {
	case err != nil:
		return side{omitted: !beneath.Absent(err)}
	case stat.Mode&unix.S_IFMT == unix.S_IFLNK:
		target, err := root.Readlink(path)
		return side{mode: stat.Mode, content: []byte(target), omitted: err != nil}
	case !tree.IsRegular(stat.Mode):
		return side{mode: stat.Mode}
	}
	file, err := root.OpenFile(path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return side{mode: stat.Mode, omitted: true}
	}
	return readContent(stat.Mode, file)
}

func readContent(mode uint32, r io.ReadCloser) side {
	defer r.Close()
	content, err := io.ReadAll(io.LimitReader(r, history.MaxMergeSize+1))
	if err != nil || len(content) > history.MaxMergeSize {
		return side{mode: mode, omitted: true}
	}
	return side{mode: mode, content: content}
}

// inGit reports whether git has a way to write such a file, or its absence.
func (s side) inGit() bool {
	return s.mode == 0 || tree.IsRegular(s.mode) || s.mode&unix.S_IFMT == unix.S_IFLNK
}

// gitMode keeps the permissions that git would drop, since the owner must see them.
func (s side) gitMode() uint32 {
	if s.mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.S_IFLNK
	}
	return s.mode
}

func writeDiff(out *strings.Builder, path string, old, now side) {
	switch {
	case old.mode != 0 && now.mode != 0 && (old.mode^now.mode)&unix.S_IFMT != 0:
		writeDiff(out, path, old, side{})
		writeDiff(out, path, side{}, now)
	case old.inGit() && now.inGit():
		writeFileDiff(out, path, old, now)
	case old.mode == now.mode:
	case (old.mode == 0 || now.mode == 0) && tree.IsDir(cmp.Or(old.mode, now.mode)):
		// The files in a directory speak for it.
	default:
		// Git apply passes over such a line.
		fmt.Fprintf(out, "Directory, FIFO or socket %s: mode %06o becomes %06o\n",
			quoteName(path), old.mode, now.mode)
	}
}

func writeFileDiff(out *strings.Builder, path string, old, now side) {
	omitted := old.omitted || now.omitted
	same := !omitted && bytes.Equal(old.content, now.content)
	if same && old.mode == now.mode {
		return
	}
	from, to := quoteName("a/"+path), quoteName("b/"+path)
	fmt.Fprintf(out, "diff --git %s %s\n", from, to)
	switch {
	case old.mode == 0:
		fmt.Fprintf(out, "new file mode %06o\n", now.gitMode())
		from = "/dev/null"
	case now.mode == 0:
		fmt.Fprintf(out, "deleted file mode %06o\n", old.gitMode())
		to = "/dev/null"
	case old.mode != now.mode:
		fmt.Fprintf(out, "old mode %06o\nnew mode %06o\n", old.mode, now.mode)
	}
	switch {
	case same:
	case omitted:
		// Git apply refuses a line of this form. It would take any other for an empty file.
		fmt.Fprintf(out, "Files %s and %s, over 1 MiB or no longer kept, differ\n", from, to)
	case !isReadable(old.content) || !isReadable(now.content):
		fmt.Fprintf(out, "Binary files %s and %s differ\n", from, to)
	default:
		out.WriteString(udiff.Unified(from, to, string(old.content), string(now.content)))
	}
}

// isReadable is generous, since a script with one stray byte in it still runs, and the
// owner must be able to read it first.
func isReadable(content []byte) bool {
	return !textfile.HasNUL(content) || bytes.HasPrefix(content, []byte("#!"))
}

// quoteName keeps a file's name from posing as lines of the diff. Of the escapes
// for any byte, git reads only octal.
func quoteName(name string) string {
	var quoted []byte
	for rest := name; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case r == '"' || r == '\\':
			quoted = append(quoted, '\\', rest[0])
		case r != utf8.RuneError && strconv.IsPrint(r):
			quoted = append(quoted, rest[:size]...)
		default:
			quoted = fmt.Appendf(quoted, `\%03o`, rest[0])
			size = 1
		}
		rest = rest[size:]
	}
	if len(quoted) == len(name) {
		return name
	}
	return `"` + string(quoted) + `"`
}
