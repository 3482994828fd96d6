//go:build linux

package fsguard

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

var (
	errNoGroup     = fmt.Errorf("%w: those set-aside changes are no longer there", ErrConflict)
	errNotSetAside = errors.New("unfinished changes could not be set aside, and nothing is committed until they are")
)

const groupIDBytes = 5

func newGroupID() string {
	var id [groupIDBytes]byte
	rand.Read(id[:])
	return "s" + hex.EncodeToString(id[:])
}

func (w *Workspace) groupDir(id string) string { return filepath.Join(asideDir(w.config.StateDir), id) }

// rollBack gives paths the entries that they had before their unfinished authors came,
// and makes a group of what they have now. After errNotSetAside nothing has changed.
func (w *Workspace) rollBack(tx *tree.Tx, about delta.About, paths []string) (Outcome, error) {
	if len(paths) == 0 {
		return Outcome{}, nil
	}
	slices.Sort(paths)
	changed := inDelta(w.delta, slices.Clone(paths))
	about.ID = w.groupIDFor(about.ID, changed)
	outcome, err := w.exportGroup(tx, about, changed)
	if err != nil {
		return Outcome{}, err
	}
	return outcome, w.revert(tx, paths, func() error { return w.delta.Rollback(paths) })
}

// groupIDFor names the group for some of an author's changes. The same changes get the
// same name, so that a crash between making the group and the rollback makes no second one.
func (w *Workspace) groupIDFor(author string, paths []string) string {
	hash := sha256.New()
	fmt.Fprint(hash, author)
	for _, path := range paths {
		fmt.Fprintf(hash, "%q", path)
		if f := w.delta.Get(path).File; f != nil {
			fmt.Fprint(hash, f.Name())
		}
	}
	return "s" + hex.EncodeToString(hash.Sum(nil)[:groupIDBytes])
}

// setAsidePaths moves the sorted paths from the delta to a new group. After
// errNotSetAside nothing has changed.
func (w *Workspace) setAsidePaths(tx *tree.Tx, paths []string, reason string) (Outcome, error) {
	if len(paths) == 0 {
		return Outcome{}, nil
	}
	about := delta.About{ID: newGroupID(), Time: time.Now(), Reason: reason}
	if authors := w.authorsOf(paths); len(authors) > 0 {
		about.Task, about.Summary = authors[len(authors)-1].Task, listSummaries(authors)
	}
	outcome, err := w.exportGroup(tx, about, paths)
	if err != nil {
		return Outcome{}, err
	}
	return outcome, w.revert(tx, paths, func() error { return w.delta.Clear(paths) })
}

// exportGroup copies paths of the delta to a new group, but for lock files.
func (w *Workspace) exportGroup(tx *tree.Tx, about delta.About, paths []string) (Outcome, error) {
	paths = slices.DeleteFunc(slices.Clone(paths), w.isLock)
	if len(paths) == 0 {
		return Outcome{}, nil
	}
	tx.Quiesce()
	if err := w.delta.Export(w.groupDir(about.ID), about, withParents(w.delta, paths)); err != nil {
		return Outcome{}, fmt.Errorf("%w: %w", errNotSetAside, err)
	}
	outcome := outcomeOf(SetAside, paths)
	outcome.SetAside, outcome.Group = outcome.Changed, about.ID
	return outcome, nil
}

// revert takes back the agent's work on paths, by way of do.
func (w *Workspace) revert(tx *tree.Tx, paths []string, do func() error) error {
	err := tx.Revert(paths, do)
	for _, path := range paths {
		if w.delta.Get(path) == nil {
			w.forget(path)
		}
		w.feed.Changed(path)
	}
	return err
}

// inGroup calls do with a set-aside group, or for "", the live delta.
func (w *Workspace) inGroup(id string, do func(*delta.Delta) error) error {
	if id == "" {
		return do(w.delta)
	}
	if strings.ContainsAny(id, "/.") {
		return errNoGroup
	}
	if _, err := os.Lstat(w.groupDir(id)); errors.Is(err, fs.ErrNotExist) {
		return errNoGroup
	}
	group, _, err := delta.Open(w.groupDir(id))
	if err != nil {
		return err
	}
	defer group.Close()
	return do(group)
}

func (w *Workspace) groupIDs() (ids []string, err error) {
	entries, err := os.ReadDir(w.groupDir(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

// clearGroup takes paths out of a set-aside group, and removes it once it is empty.
func (w *Workspace) clearGroup(group *delta.Delta, paths []string) error {
	err := group.Clear(paths)
	if group.Len() > 0 {
		return err
	}
	// Renaming it first means that a crash leaves no half-removed group.
	discarded := filepath.Join(w.config.StateDir, "discarded")
	if err := os.RemoveAll(discarded); err != nil {
		return err
	}
	if err := os.Rename(w.groupDir(group.About.ID), discarded); err != nil {
		return err
	}
	return os.RemoveAll(discarded)
}
