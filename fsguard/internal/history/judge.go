//go:build linux

package history

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/merge"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

const (
	reasonChanged   = "it has changed in the folder"
	reasonSecret    = "it is now a hard link to a file that the agent may not read"
	reasonDirectory = "the folder has a directory there, with files that are not part of this change"
)

// judge decides, without changing anything, what a plan means for the folder as it is now.
type judge struct {
	*Store
	record  *record
	byPath  map[string]*entry
	parents map[string]string // for each directory looked at, why nothing can change in it
	// alteredNames counts the paths for which the plan asks each alteration.
	alteredNames map[alteration]uint64
	// applied has what the session's applies did to each path, the latest first. It is read when first needed.
	applied map[name][]*entry
}

func (s *Store) judge(plan *Plan) (*record, error) {
	j := &judge{Store: s, record: &record{}, parents: map[string]string{}, alteredNames: map[alteration]uint64{}}
	j.byPath = make(map[string]*entry, len(plan.Changes))
	j.record.Label, j.record.Token, j.record.Redo = plan.Label, plan.Token, plan.redo
	for _, change := range plan.Changes {
		if err := change.check(); err != nil {
			return nil, err
		}
	}
	for _, change := range j.mergeRepositories(plan) {
		if j.byPath[change.Path] != nil {
			return nil, fmt.Errorf("the plan names %q twice: %w", change.Path, fs.ErrInvalid)
		}
		e := j.add(change)
		e.Guarded = plan.Policy == Stop
	}
	if err := j.observe(); err != nil {
		return nil, err
	}
	for _, e := range j.record.entries {
		if e.Status == Refused {
			continue
		}
		if err := j.obey(e, plan.Policy); err != nil {
			return nil, err
		}
	}
	j.sort()
	j.keepFullDirectories()
	for _, e := range j.record.entries {
		if e.Status.changed() {
			if reason := j.reach(path.Dir(e.path())); reason != "" {
				e.leave(Refused, reason)
			}
		}
	}
	j.sort()
	refusedMore := j.askGuard()
	if refusedMore {
		j.keepFullDirectories()
	}
	if slices.ContainsFunc(j.record.entries, (*entry).isRefusedGitState) {
		j.record.notes, j.record.switches = nil, nil
	}
	if plan.Policy == Stop {
		return j.record, j.stop()
	}
	return j.record, nil
}

func (c *Change) check() error {
	if !validPath(c.Path) {
		return fmt.Errorf("%q is not a clean path inside the folder: %w", c.Path, fs.ErrInvalid)
	}
	switch c.Mode & unix.S_IFMT {
	case unix.S_IFREG, unix.S_IFDIR:
		return nil
	case unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK:
		if c.Source.Root != nil {
			return nil
		}
		return fmt.Errorf("%q has no source: %w", c.Path, fs.ErrInvalid)
	}
	if c.Mode == 0 {
		return nil
	}
	return fmt.Errorf("%q has mode %#o, which is no type that can be committed: %w", c.Path, c.Mode, fs.ErrInvalid)
}

// validPath is fs.ValidPath without its demand for UTF-8.
func validPath(p string) bool {
	return p != "." && p == path.Clean(p) && !path.IsAbs(p) && !subpath.Within(p, "..") && !strings.ContainsRune(p, 0)
}

func (j *judge) add(change Change) *entry {
	switch change.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		change.Mode &= unix.S_IFMT | unix.S_ISVTX | 0o777
	case unix.S_IFLNK:
		change.Mode = unix.S_IFLNK | 0o777
	default:
		change.Mode &= unix.S_IFMT | 0o777
	}
	e := &entry{Path: name(change.Path), Status: Applied, Ignored: change.Ignored, change: change}
	e.Restores = change.restores
	e.After.Mode = change.Mode
	if e.After.isDir() && !change.ModTime.IsZero() {
		e.After.Mtime = change.ModTime.UnixNano()
	}
	j.record.entries = append(j.record.entries, e)
	j.byPath[change.Path] = e
	return e
}

// sort puts every directory before what is in it.
func (j *judge) sort() {
	slices.SortFunc(j.record.entries, func(a, b *entry) int { return strings.Compare(a.path(), b.path()) })
}

// observe notes what the folder holds at each path.
func (j *judge) observe() error {
	for _, e := range j.record.entries {
		stat, err := j.folder.Lstat(e.path())
		if err == nil {
			e.Before, e.Disk = Identify(&stat), diskOf(&stat)
		} else if beneath.Absent(err) {
			err = nil
		}
		switch errno := beneath.Errno(err); {
		case errno == unix.EACCES || errno == unix.ENAMETOOLONG:
			e.leave(Refused, errno.Error())
		case err != nil:
			return err
		case subpath.Within(strings.ToLower(e.path()), ScratchName):
			e.leave(Refused, "that name is reserved")
		case e.Before.isRegular() && !sameData(e.Before, e.change.Base) && j.isSecret(File{j.folder, e.path()}):
			// A merge, a conflict copy or a diff would hand its content to the agent.
			e.leave(Refused, reasonSecret)
		case j.keepsContent(e):
			e.keepsContent = true
			j.alteredNames[alteration{e.Before.Ino, e.change.Mode}]++
		}
	}
	return nil
}

// decide settles one path by comparing the folder, the base and the change.
func (j *judge) decide(e *entry) {
	now, base, want := e.Before, e.change.Base, e.After
	switch {
	case !now.exists() && !want.exists():
		e.leave(Unchanged, "")
	case !now.exists():
		if base.isLeaf() && want.isLeaf() {
			e.Status = Overwrote
		}
	case now.isDir() && want.isDir():
		if !base.isDir() || samePermissions(want, base) || samePermissions(want, now) {
			e.leave(Unchanged, "")
		}
	case now.isDir():
		if !base.isDir() {
			e.keepDirectory()
		}
	default:
		j.decideFile(e)
	}
}

func samePermissions(a, b Identity) bool { return (a.Mode^b.Mode)&(unix.S_ISVTX|0o777) == 0 }

// sameData reports whether two identities are one file with one content.
func sameData(a, b Identity) bool {
	return a.kind() == b.kind() && a.Ino == b.Ino && a.Size == b.Size && a.Mtime == b.Mtime
}

var hashSeed = maphash.MakeSeed()

func (j *judge) decideFile(e *entry) {
	change := &e.change
	sameKind := e.After.kind() == e.Before.kind()
	if sameKind && change.Base.kind() == e.Before.kind() && samePermissions(e.After, change.Base) {
		e.After.Mode = e.Before.Mode & (unix.S_IFMT | 0o777) // keep the owner's chmod
	}
	if j.decideInPlace(e) {
		return
	}
	if change.Source.Root != nil && change.ModTime.IsZero() && samePermissions(e.After, e.Before) {
		source, err := change.Source.Root.Lstat(change.Source.Path)
		if err == nil && source.Dev == j.device && sameData(Identify(&source), e.Before) {
			e.leave(Unchanged, "")
			return
		}
	}
	// Content outranks identity: a timestamp can miss an edit, or report a mere touch.
	base, haveBase := change.baseContent()
	untouched := sameData(e.Before, change.Base)
	if untouched && !haveBase {
		return
	}
	ours, haveOurs := File{j.folder, e.path()}.content()
	if haveOurs {
		e.seen = maphash.Bytes(hashSeed, ours)
	}
	haveBase = haveBase && haveOurs && change.Base.kind() == e.Before.kind()
	if haveBase && guard.SameContent(e.path(), base, ours) || !haveBase && untouched {
		return
	}

	e.Status = Overwrote
	theirs, haveTheirs := change.Content, true
	if change.Source.Root != nil {
		theirs, haveTheirs = change.Source.content()
	}
	if !sameKind || !haveOurs || !haveTheirs {
		return
	}
	merged, clean := ours, bytes.Equal(ours, theirs)
	mergeable := haveBase && e.After.isRegular() && (!inRepository(e.path()) || bytes.Equal(base, theirs))
	if !clean && mergeable {
		merged, clean = merge.Text(base, ours, theirs)
	}
	// With nothing to start from, only the way of writing tells an append from a new text.
	bothCreated := change.Base.Mode == 0 && e.After.isRegular() && !inRepository(e.path())
	appends := change.Appends && (mergeable || bothCreated)
	if !clean && (appends || mergeable && len(base) > 0 && isLog(j.record.Label, e.path())) {
		merged, clean = mergeLog(base, ours, theirs)
	}
	if clean && bytes.Equal(merged, ours) && samePermissions(e.After, e.Before) {
		e.leave(Unchanged, "")
	} else if clean && e.After.isRegular() {
		e.Status, change.Source, change.Content = Merged, File{}, merged
		change.ModTime = time.Time{}
	}
}

// baseContent distrusts a hard link to the folder's own file, which the owner's
// edit would have changed too.
func (c *Change) baseContent() ([]byte, bool) {
	data, ok := c.BaseContent.contentUpTo(MergeLimit(c.Path))
	if !ok {
		return nil, false
	}
	holder, err := c.BaseContent.identify()
	return data, err == nil && (holder.Ino != c.Base.Ino || sameData(holder, c.Base))
}

func (j *judge) stop() error {
	conflict := ConflictError{Overwritable: map[string]bool{}}
	for _, e := range j.record.entries {
		switch {
		case e.Status == Overwrote && !e.change.Overwrite:
			conflict.add(e.path(), reasonChanged)
			conflict.Overwritable[e.path()] = true
		case e.Status == Refused:
			conflict.add(e.path(), e.Reason)
		}
	}
	if conflict.Paths == nil {
		return nil
	}
	return &conflict
}
