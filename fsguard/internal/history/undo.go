//go:build linux

package history

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

const (
	reasonNotKept    = "the old version is no longer kept"
	reasonGap        = "there was a later change, perhaps by a commit that is no longer kept"
	reasonGapOffered = reasonGap + "; the earliest version that is kept is now a conflict copy, for the owner"
	reasonRepository = "a file that git needs with them is no longer kept"
)

// Undo takes commits back by making a new one, which keeps what it displaces and
// can be undone in turn. Later edits to the same files are kept: where they
// cannot be merged, Undo changes nothing and returns a *[ConflictError].
// A path whose old version is no longer kept is reported as Refused, and as Missing.
// The label's Summary is made here, from what is taken back.
// Restored files get the present time, so that build tools take them for new.
func (s *Store) Undo(selection Selection, label Label) (result *Result, err error) {
	u := &undoing{
		Store: s, Selection: selection, chosen: subpath.Set{},
		paths: map[string]*rewind{}, undoes: map[uint64][]name{}, skipped: map[string]Outcome{},
		lineage: lineage{},
	}
	u.merger, _ = s.newMerger()
	for _, p := range selection.Paths {
		u.chosen[path.Clean(p)] = struct{}{}
	}
	err = s.locked(func() error {
		result, err = u.runLocked(label)
		return err
	})
	if u.blobs != nil {
		u.blobs.Close()
	}
	return result, err
}

func (u *undoing) runLocked(label Label) (*Result, error) {
	if err := u.gather(); err != nil {
		return nil, err
	}
	droppedUntil, err := u.droppedUntil(&u.Selection)
	if err != nil {
		return nil, err
	}
	u.reachesGap = !droppedUntil.IsZero()
	u.skipMissing()
	rewritten := u.spareRewritten()
	if len(u.undoes) == 0 && len(u.skipped) == 0 && droppedUntil.IsZero() {
		if u.Redo {
			return nil, ErrNothingToRedo
		}
		return nil, ErrNothingToUndo
	}
	result := &Result{}
	if len(u.undoes) > 0 {
		plan, err := u.plan(label)
		if err != nil {
			return nil, err
		}
		result, err = u.commitLocked(plan, u.undoes)
		if err != nil {
			return nil, err
		}
	}
	u.offerUnreachable()
	result.Missing, result.Rewritten, result.DroppedUntil = u.missing, rewritten, droppedUntil
	if !slices.ContainsFunc(u.missing, inRepository) {
		result.Notes, result.Switches = u.merger.Notes, u.merger.Switches
	}
	for _, commit := range u.taken {
		if u.undoes[commit.Seq] != nil {
			result.Undone = append(result.Undone, commit.describe())
		}
	}
	for _, outcome := range u.skipped {
		result.Outcomes = append(result.Outcomes, outcome)
	}
	slices.SortFunc(result.Outcomes, func(a, b Outcome) int { return strings.Compare(a.Path, b.Path) })
	return result, nil
}

// undoing winds each selected path back, commit by commit, without touching the folder.
type undoing struct {
	*Store
	Selection
	chosen  subpath.Set
	paths   map[string]*rewind
	undoes  map[uint64][]name
	skipped map[string]Outcome
	// missing lists the skipped paths for which something is no longer kept.
	missing []string
	// reachesGap means that some of the selected commits are no longer kept.
	reachesGap bool
	// taken holds the commits that have been looked at, and lineage what they and those after them reused.
	taken   []header
	lineage lineage
	merger  *git.Merger
	// blobs is opened when first needed.
	blobs *git.Blobs
}

// denial says why the undo may not touch an entry's path, or returns "".
func (u *undoing) denial(rec *record, e *entry) string {
	if u.Allow != nil && !u.Allow(e.path(), e.Before.isDir() || e.After.isDir()) {
		return "it may not be changed"
	}
	if u.ByAgent && (u.isPrivate(rec, e, u.lineage) || u.isSecret(File{u.folder, u.stored(e)})) {
		return "it may hold the content of a hidden file by now, so only the owner can restore it"
	}
	return ""
}

func (u *undoing) stored(e *entry) string {
	if u.Stored == nil {
		return e.path()
	}
	return u.Stored(e.path())
}

func (u *undoing) skip(e *entry, reason string) {
	u.skipped[u.stored(e)] = Outcome{Path: e.path(), Status: Refused, Reason: reason, Before: e.After, After: e.After}
}

// incomplete returns why each path cannot be restored for lack of something. A repository
// that is in use is restored whole or not at all.
func (u *undoing) incomplete() map[string]string {
	reasons, repositories := map[string]string{}, map[string]bool{}
	for p, r := range u.paths {
		switch {
		case r.missing:
			reasons[p] = reasonNotKept
		case r.stuck && u.reachesGap:
			reasons[p] = reasonGap
		default:
			continue
		}
		if class := guard.Classify(p); class.InRepository() {
			now, _ := File{u.folder, class.Repository}.identify()
			repositories[class.Repository] = now.exists()
		}
	}
	for p := range u.paths {
		if reasons[p] == "" && repositories[guard.Classify(p).Repository] {
			reasons[p] = reasonRepository
		}
	}
	return reasons
}

func (u *undoing) isAllMissing() bool { return len(u.incomplete()) == len(u.paths) }

// skipMissing leaves those paths as they are, and their commits in effect.
func (u *undoing) skipMissing() {
	reasons := u.incomplete()
	if len(reasons) == 0 {
		return
	}
	for p, reason := range reasons {
		now := u.paths[p].start
		u.skipped[p] = Outcome{Path: p, Status: Refused, Reason: reason, Before: now, After: now}
		u.missing = append(u.missing, p)
	}
	slices.Sort(u.missing)
	for seq, paths := range u.undoes {
		u.undoes[seq] = slices.DeleteFunc(paths, func(p name) bool { return reasons[u.stored(&entry{Path: p})] != "" })
		if len(u.undoes[seq]) == 0 {
			delete(u.undoes, seq)
		}
	}
}

// offerUnreachable makes a conflict copy of each version that is kept, but lies beyond a dropped commit.
// Nothing says whether the owner edited the file in that gap, so they decide. The undo is done by now,
// and a failure here only leaves the version in its slot.
func (u *undoing) offerUnreachable() {
	for p, outcome := range u.skipped {
		r := u.paths[p]
		if outcome.Reason != reasonGap || r.goal == nil || !r.goal.displaces() {
			continue
		}
		slot := u.inCommit(r.goalCommit, r.goal.slot)
		if kept, _ := slot.identify(); !kept.exists() {
			_, _ = u.refill(r.goalCommit, r.goal)
		}
		if u.keep(r.goalCommit, slot, p, File.linkTo) == nil {
			outcome.Reason = reasonGapOffered
			u.skipped[p] = outcome
		}
	}
}

// spareRewritten leaves the ignored files that cannot be wound back as they are, and returns them.
// If the undo has only ignored files, they are what was asked for, and stop it as any would.
func (u *undoing) spareRewritten() (spared []string) {
	if u.Ignored == nil {
		return nil
	}
	for p, r := range u.paths {
		if _, skipped := u.skipped[p]; r.stuck && !skipped && !inRepository(p) && u.Ignored(p) {
			spared = append(spared, p)
		}
	}
	isSource := func(p string) bool {
		return !u.paths[p].start.isDir() && !u.paths[p].isDir() && (inRepository(p) || !u.Ignored(p))
	}
	if len(spared) == 0 || !slices.ContainsFunc(slices.Collect(maps.Keys(u.paths)), isSource) {
		return nil
	}
	for _, p := range spared {
		delete(u.paths, p)
		for _, companion := range guard.Companions(p) {
			delete(u.paths, companion)
		}
	}
	slices.Sort(spared)
	return spared
}

func (u *undoing) plan(label Label) (*Plan, error) {
	plan := &Plan{Label: label, Policy: Stop, isUndo: true}
	plan.Summary, plan.redo = u.describe()
	var stuck []string
	leaving := map[uint64]bool{}
	for _, r := range u.paths {
		if r.start.isRegular() && r.Ino != r.start.Ino {
			leaving[r.start.Ino] = true
		}
	}
	for p, r := range u.paths {
		if _, skipped := u.skipped[p]; skipped {
			continue
		}
		if r.stuck {
			stuck = append(stuck, p)
			continue
		}
		if r.Identity == r.start || !r.exists() && u.keepsObject(p) {
			continue
		}
		plan.Changes = append(plan.Changes, u.change(p, r, leaving))
	}
	if stuck == nil {
		return plan, nil
	}
	slices.Sort(stuck)
	conflict := &ConflictError{}
	for _, p := range stuck {
		conflict.add(p, "it has changed since, in a way that cannot be merged")
	}
	return nil, conflict
}

// change returns what brings a path to the version that it has reached. Leaving holds
// the inodes that the undo takes out of the folder.
func (u *undoing) change(p string, r *rewind, leaving map[uint64]bool) Change {
	change := Change{Path: p, Base: r.start, Mode: r.Mode, Ignored: r.ignored}
	if !r.isLeaf() {
		return change
	}
	change.Source, change.Content, change.restores = r.file, r.text, r.Identity
	// A copy, so that the owner's next edit does not reach into the history. A renamed
	// file is there already, and is just renamed back.
	change.Copy = u.apart || r.isPrefix || !leaving[r.Ino]
	if r.isPrefix {
		change.Prefix = r.Size
	}
	switch {
	case r.file.Root == nil && guard.IsIndex(p):
		change.restores, change.ModTime = Identity{}, time.Unix(0, r.start.Mtime)
	case r.file.Root == nil:
		change.restores = Identity{} // merged text is a new version
	case r.file.Root == u.folder && !r.isPrefix:
		change.SameContent, change.ModTime = true, time.Unix(0, r.Mtime)
	case !inRepository(p): // git compares the time of its index with those of the files
		change.ModTime = time.Now()
	}
	return change
}

// keepsObject reports a git object in a repository that stays. The owner's later
// commits may rest on it, and git prunes it by itself if not.
func (u *undoing) keepsObject(p string) bool {
	class := guard.Classify(p)
	repository := u.paths[class.Repository]
	return class.Role == guard.Object && (repository == nil || repository.kind() == unix.S_IFDIR)
}
