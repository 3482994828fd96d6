//go:build linux

package fsguard

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// fingerprintParts is a Fingerprint taken apart.
type fingerprintParts struct {
	// own names the change itself.
	own string
	// bound names all that it stands for, if it is a directory or part of git's state.
	bound string
	// replaced names the folder's version, for a clash or a conflict copy.
	replaced string
}

func parseFingerprint(c Change) (f fingerprintParts) {
	var rest string
	f.own, rest, _ = strings.Cut(c.Fingerprint, ".")
	f.bound, f.replaced, _ = strings.Cut(rest, ".")
	return f
}

func (f fingerprintParts) String() string {
	return strings.TrimRight(f.own+"."+f.bound+"."+f.replaced, ".")
}

// fingerprinter gives the Fingerprints of one delta's changes. It is good until the delta changes.
type fingerprinter struct {
	delta *delta.Delta
	// quick ones go by how often a file was written, rather than by its content.
	quick bool
	// trees holds the digest of all at or beneath each directory that has been asked about.
	trees map[string]string
}

func newFingerprinter(d *delta.Delta, quick bool) fingerprinter {
	return fingerprinter{d, quick, map[string]string{}}
}

// quickMark starts a quick Fingerprint.
const quickMark = "~"

func isQuick(c Change) bool { return strings.HasPrefix(c.Fingerprint, quickMark) }

func (f fingerprinter) of(path string) (string, error) {
	var parts fingerprintParts
	var ownErr, boundErr error
	parts.own, ownErr = fingerprint(f.delta, f.delta.Get(path), f.quick)
	parts.bound, boundErr = f.bound(path)
	return parts.String(), errors.Join(ownErr, boundErr)
}

func (f fingerprinter) bound(path string) (string, error) {
	if repository := guard.StateOf(path); repository != "" {
		return f.tree(repository)
	}
	if e := f.delta.Get(path); e.IsDir() || tree.IsDir(e.Base.Mode) {
		return f.tree(path)
	}
	return "", nil
}

func (f fingerprinter) tree(path string) (sum string, err error) {
	if known := f.trees[path]; known != "" {
		return known, nil
	}
	if e := f.delta.Get(path); e != nil {
		sum, err = fingerprint(f.delta, e, f.quick)
	}
	names := slices.Sorted(maps.Keys(f.delta.Names(path)))
	if err != nil || len(names) == 0 {
		return sum, err
	}
	sums := make([]string, len(names))
	for i, name := range names {
		sums[i], err = f.tree(delta.Join(path, name))
		if err != nil {
			return "", err
		}
	}
	f.trees[path] = digest(sum, names, sums)
	return f.trees[path], nil
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:16])
}

func fingerprint(d *delta.Delta, e *delta.Entry, quick bool) (_ string, err error) {
	mark, content := "", ""
	if quick {
		mark = quickMark
	}
	switch kind := e.Mode & unix.S_IFMT; {
	case kind == unix.S_IFREG && quick:
		content, err = d.Stamp(e.File)
	case kind == unix.S_IFREG:
		content, err = d.Sum(e.File)
	case kind == unix.S_IFLNK:
		content, err = d.Files.Readlink(e.File.Name())
	}
	return mark + digest(e.Mode, e.Base, content), err
}

// folderFingerprint names what the folder holds at a path. It has the content too, since a coarse
// clock can give two saves one time.
func (w *Workspace) folderFingerprint(path string) string {
	stat, _ := w.folder.Lstat(path) // zero stands for nothing
	return digest(history.Identify(&stat), string(readSide(w.folder, path).content))
}

// checkReplaced gives ErrConflict unless the folder holds what it held when the change was listed.
func (w *Workspace) checkReplaced(c Change) error {
	listed := parseFingerprint(c).replaced
	if listed != "" && listed != w.folderFingerprint(c.Path) {
		return fmt.Errorf("%w: %q has changed in the folder since it was shown; look at it again", ErrConflict, c.Path)
	}
	return nil
}

// checkFingerprints gives ErrConflict unless d holds each change as it was listed.
func checkFingerprints(d *delta.Delta, changes []Change) error {
	for _, c := range changes {
		e := d.Get(c.Path)
		if e == nil {
			return staleChange(c)
		}
		listed := parseFingerprint(c).own
		if listed == "" {
			continue
		}
		now, err := fingerprint(d, e, isQuick(c))
		if err != nil {
			return err
		}
		if now != listed {
			return staleChange(c)
		}
	}
	return nil
}

func staleChange(c Change) error {
	return fmt.Errorf("%w: the change to %q is no longer the one that was shown; look at it again", ErrConflict, c.Path)
}
