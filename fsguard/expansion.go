//go:build linux

package fsguard

import (
	"fmt"
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/guard"
)

// expansion finds all that some listed changes of one delta stand for: a directory that comes
// without its contents for those, and a part of a repository's state for the whole.
type expansion struct {
	w      *Workspace
	delta  *delta.Delta
	listed []Change
	aim    purpose
	// sums has a fingerprinter for quick Fingerprints, and one for the others.
	sums map[bool]fingerprinter
	// held has the reason for each held path. It is filled when first needed.
	held map[string]string

	paths map[string]bool
	notes []string
}

func (w *Workspace) newExpansion(d *delta.Delta, listed []Change, aim purpose) *expansion {
	x := &expansion{w: w, delta: d, listed: listed, aim: aim, paths: map[string]bool{}}
	x.sums = map[bool]fingerprinter{true: newFingerprinter(d, true), false: newFingerprinter(d, false)}
	for _, c := range listed {
		x.paths[c.Path] = true
	}
	return x
}

func (x *expansion) run() error {
	filled := parentsOf(pathsOf(x.listed))
	type kind struct {
		repository string
		state      State
	}
	done := map[kind]bool{}
	for _, c := range x.listed {
		var err error
		if k := (kind{guard.StateOf(c.Path), c.State}); k.repository != "" && !done[k] {
			done[k] = true
			err = x.addRepository(c, k.repository)
		} else if k.repository == "" && !filled[c.Path] && len(x.delta.Names(c.Path)) > 0 {
			err = x.addContents(c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addContents takes only the directory's own task's changes, since a list of one task's may well
// have a directory whose files are all another's by now. A repository's state has no such parts.
func (x *expansion) addContents(dir Change) error {
	contents := x.unlisted(dir.Path)
	count := len(contents)
	contents = slices.DeleteFunc(contents, func(path string) bool {
		isOthers := x.taskOf(path) != x.taskOf(dir.Path) && guard.StateOf(path) == ""
		return isOthers || x.aim == toApply && x.isHeld(path) && !x.isHeld(dir.Path)
	})
	if len(contents) < count {
		x.notes = append(x.notes, fmt.Sprintf("Changes in %q that are held, or of another task, still wait.", dir.Path))
	}
	return x.add(dir, contents)
}

// addRepository never applies a held change unasked, nor discards for one what could land without it.
func (x *expansion) addRepository(c Change, repository string) error {
	head := x.delta.Get(repository + "/HEAD")
	comesOrGoes := head != nil && (head.Mode == 0 || head.Base.Mode == 0)
	state := slices.DeleteFunc(x.unlisted(repository), func(path string) bool {
		switch {
		case guard.IsSetting(path) && !comesOrGoes:
			return true
		case x.aim == toApply:
			return x.isHeld(path) && !x.isHeld(c.Path)
		}
		return x.isHeld(c.Path) && !x.isHeld(path)
	})
	if slices.ContainsFunc(state, func(path string) bool { return x.taskOf(path) != x.taskOf(c.Path) }) {
		note := fmt.Sprintf("Git's state in %q is one whole, so another task's part went too.", repository)
		x.notes = append(x.notes, note)
	}
	return x.add(c, state)
}

// unlisted returns the changes at or beneath a path that are not chosen yet.
func (x *expansion) unlisted(dir string) []string {
	return slices.DeleteFunc(x.delta.Beneath(nil, dir), func(path string) bool {
		return x.paths[path] || x.delta == x.w.delta && x.w.isLock(path)
	})
}

// add chooses the paths that a change stands for, if they are as they were when it was listed.
func (x *expansion) add(c Change, paths []string) error {
	if c.Fingerprint != "" && len(paths) > 0 {
		now, err := x.sums[isQuick(c)].bound(c.Path)
		if err != nil {
			return err
		}
		if now != parseFingerprint(c).bound {
			return staleChange(c)
		}
	}
	for _, path := range paths {
		x.paths[path] = true
	}
	return nil
}

func (x *expansion) isHeld(path string) bool {
	if x.held == nil && x.delta == x.w.delta {
		x.held = x.w.holds(slices.DeleteFunc(x.delta.Paths(), x.w.isLock))
	}
	return x.held[path] != ""
}

func (x *expansion) taskOf(path string) string {
	if x.delta != x.w.delta || x.w.lastAuthor(path) == nil {
		return ""
	}
	return x.w.lastAuthor(path).Task
}
