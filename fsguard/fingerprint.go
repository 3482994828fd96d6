//go:build linux

package fsguard

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
)

// A Fingerprint names the change itself. After fingerprintSeparator it may go on to name what
// else the owner saw with it: the folder's version for a clash or a conflict copy.
const fingerprintSeparator = "+"

func splitFingerprint(c Change) (own, context string) {
	own, context, _ = strings.Cut(c.Fingerprint, fingerprintSeparator)
	return own, context
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:16])
}

func fingerprint(d *delta.Delta, e *delta.Entry) (_ string, err error) {
	content := ""
	switch e.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		content, err = d.Sum(e.File)
	case unix.S_IFLNK:
		content, err = d.Files.Readlink(e.File.Name())
	}
	return digest(e.Mode, e.Base, content), err
}

// folderFingerprint names what the folder holds at a path. It has the content too, since a coarse
// clock can give two saves one time.
func (w *Workspace) folderFingerprint(path string) string {
	stat, _ := w.folder.Lstat(path) // zero stands for nothing
	return digest(history.Identify(&stat), string(readSide(w.folder, path).content))
}

// checkReplaced gives ErrConflict unless the folder holds what it held when the change was listed.
func (w *Workspace) checkReplaced(c Change) error {
	_, listed := splitFingerprint(c)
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
		listed, _ := splitFingerprint(c)
		if listed == "" {
			continue
		}
		now, err := fingerprint(d, e)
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
