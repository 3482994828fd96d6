//go:build linux

package git

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

// MaxMergedFile is the largest index, reflog or packed-refs whose earlier version is kept for a
// merge. It allows an index of some 150,000 files.
const MaxMergedFile = 16 << 20

// Side is one version of a path in a git directory. Its zero value means that nothing is there.
type Side struct {
	IsFile, IsDir bool
	// Read returns a file's content, or false if that is not known.
	Read func() ([]byte, bool)
	// Locate returns a file's absolute path, or "".
	Locate func() string
}

func sideOf(content []byte) Side {
	return Side{IsFile: content != nil, Read: func() ([]byte, bool) { return content, true }}
}

// content takes what is no file for an empty one.
func (s Side) content() ([]byte, bool) {
	if !s.IsFile {
		return nil, true
	}
	return s.Read()
}

// line returns the content of a file such as a ref, or "".
func (s Side) line() string {
	content, _ := s.content()
	return string(bytes.TrimSpace(content))
}

// Edit is a change to one path of a git directory, from Base to Want.
type Edit struct {
	Base, Want Side
	// Untouched promises that the folder still has Base. Otherwise the contents are compared.
	Untouched bool
	// Time is when the change was made.
	Time time.Time
	// BaseWritten is when the folder got Base, and BaseTaken when the agent's copy parted from it.
	// Either is zero if it is not known.
	BaseWritten, BaseTaken time.Time
}

// Action is what to do about an [Edit].
type Action uint8

const (
	// AsFile leaves it to the rules for any file.
	AsFile Action = iota
	// Take puts Want in place of whatever is there.
	Take
	// Leave drops the edit, and keeps the folder's version.
	Leave
	// Write puts the ruling's Content there, or for nil removes the file. The path may have no edit.
	Write
	// Refuse keeps the edit from landing, and with it the rest of its repository's.
	Refuse
)

// Ruling is what a merge decided for one path.
type Ruling struct {
	Action  Action
	Content []byte
	Reason  string
}

// Occasion is why edits are merged.
type Occasion uint8

const (
	// Commit lands edits as they are made.
	Commit Occasion = iota
	// Apply lands edits that have waited, perhaps for days.
	Apply
	// Undo takes landed edits back. Each has what was landed as its Base.
	Undo
	// Redo lands them again.
	Redo
)

// Merger merges edits of git directories into a folder by their meaning; docs/git.md has the rules.
// It writes nothing. Each call of Merge sees the folder as the rulings of the earlier ones leave it.
type Merger struct {
	// Files is the folder.
	Files fs.FS
	// Folder is its absolute path, and Locate gives that of a directory in Files. Without them,
	// nothing checks that the objects which the edits need are there.
	Folder string
	Locate func(dir string) string

	// Notes are sentences for both sides on what did not land as it was written.
	Notes []string
	// Switches are sentences for the owner on each checkout that is on another branch now.
	Switches []string

	// files holds what has been read of the folder, or ruled.
	files map[string]Side
	// standing holds the git directories whose checkout has been left to the owner.
	standing map[string]bool
	// added holds the objects that the edits bring.
	added map[string]Side
}

// Merge rules on each of some edits that were made together. Each path must be in a git directory.
func (m *Merger) Merge(edits map[string]Edit, occasion Occasion) map[string]Ruling {
	if m.files == nil {
		m.files, m.standing, m.added = map[string]Side{}, map[string]bool{}, map[string]Side{}
	}
	hasHead := func(dir string) bool {
		e := edits[dir+"/HEAD"]
		return e.Base.IsFile || e.Want.IsFile || m.now(dir+"/HEAD").IsFile
	}
	repositories := map[string]*repositoryMerge{}
	for name, e := range edits {
		dir, inner := splitGitPath(name, hasHead)
		common, part := dir, partOf(inner)
		if isRegistration(dir) {
			common = path.Dir(path.Dir(dir))
			if part != scratchPart && part != objectPart {
				part = checkoutPart
			}
		}
		if repositories[common] == nil {
			repositories[common] = &repositoryMerge{Merger: m, dir: common, occasion: occasion}
			repositories[common].edits = map[string]*edit{}
		}
		repositories[common].edits[name] = &edit{Edit: e, name: name, dir: dir, inner: inner, part: part}
	}
	rulings := map[string]Ruling{}
	for _, dir := range slices.Sorted(maps.Keys(repositories)) {
		r := repositories[dir]
		r.merge()
		r.remember()
		for name := range r.edits {
			rulings[name] = Ruling{Action: AsFile}
		}
		maps.Copy(rulings, r.rulings)
	}
	return rulings
}

// now returns what the folder holds.
func (m *Merger) now(name string) Side {
	side, known := m.files[name]
	if known {
		return side
	}
	info, err := fs.Stat(m.Files, name)
	side.IsDir = err == nil && info.IsDir()
	side.IsFile = !side.IsDir && !isAbsent(err)
	side.Read = sync.OnceValues(func() ([]byte, bool) {
		content, err := readUpTo(m.Files, name, MaxIndexSize)
		return content, err == nil
	})
	m.files[name] = side
	return side
}

// filesIn returns the files beneath a directory.
func (m *Merger) filesIn(dir string) (names []string) {
	_ = fs.WalkDir(m.Files, dir, func(name string, _ fs.DirEntry, _ error) error {
		m.now(name)
		return nil
	})
	for name, side := range m.files {
		if side.IsFile && name != dir && subpath.Within(name, dir) {
			names = append(names, name)
		}
	}
	return names
}

// edit is an Edit with its place.
type edit struct {
	Edit
	// name is the path in the folder, and inner that in dir, the innermost git directory.
	name, dir, inner string
	part             part
}

func (e *edit) isDirectory() bool { return !e.Base.IsFile && !e.Want.IsFile }

// repositoryMerge merges the edits to one repository and its linked worktrees.
type repositoryMerge struct {
	*Merger
	dir      string
	occasion Occasion
	edits    map[string]*edit

	rulings         map[string]Ruling
	notes, switches []string
}

func (r *repositoryMerge) merge() {
	r.rulings = map[string]Ruling{}
	head := r.edits[r.dir+"/HEAD"]
	comesOrGoes := head != nil && head.Base.IsFile != head.Want.IsFile
	refs, understood := r.readRefs()
	if comesOrGoes || !understood || !r.now(r.dir+"/HEAD").IsFile {
		r.mergeWhole(head)
		return
	}
	for _, e := range r.edits {
		if e.part == otherPart && r.rewinds() && r.touched(e) {
			r.giveUp(fmt.Sprintf("%q has changed since", e.name))
			return
		}
	}
	checkouts := r.readCheckouts()
	for refs.reject(checkouts) {
	}
	refs.rule()
	for _, c := range checkouts {
		c.rule(refs)
	}
	r.ruleTheRest()
	mayBePruned := r.occasion != Commit || !r.isUndisturbed()
	if mayBePruned && !r.hasObjects() {
		r.giveUp("the repository lacks objects that the change needs, as after git gc has pruned them")
	}
}

// mergeWhole is for a repository that is made or removed, or whose refs cannot be read. All its
// edits land, or none.
func (r *repositoryMerge) mergeWhole(head *edit) {
	if r.rewinds() && r.edits[r.dir] == nil && !r.now(r.dir).IsDir {
		r.giveUp("the repository is no longer there")
		return
	}
	if head != nil && !head.Want.IsFile && r.hasUneditedWork() {
		r.giveUp("it has been used since, and so is not removed")
		return
	}
	isRepository := r.now(r.dir + "/HEAD").IsFile
	for _, e := range r.edits {
		switch {
		case e.part == objectPart || e.isDirectory():
		case !r.touched(e) || e.part == scratchPart || e.part == cachePart:
			r.rulings[e.name] = Ruling{Action: Take}
		case r.rewinds() && isRepository:
			r.giveUp(fmt.Sprintf("%q has changed since", e.name))
			return
		}
	}
}

// hasUneditedWork reports whether the repository has refs or an index that the edits know nothing of.
func (r *repositoryMerge) hasUneditedWork() bool {
	work := append(r.filesIn(r.dir+"/refs"), r.dir+"/index", r.dir+"/"+packedRefs)
	return slices.ContainsFunc(work, func(name string) bool { return r.now(name).IsFile && r.edits[name] == nil })
}

// giveUp leaves the repository as it is. An undo goes on without it, and a commit keeps its edits.
func (r *repositoryMerge) giveUp(reason string) {
	r.notes, r.switches = nil, nil
	clear(r.rulings)
	ruling := Ruling{Action: Refuse, Reason: reason}
	if r.rewinds() {
		ruling.Action = Leave
		r.notef("Git's state in %q stays as it is: %s.", r.dir, reason)
	}
	for name := range r.edits {
		r.rulings[name] = ruling
	}
}

// isUndisturbed reports whether nothing shows that the owner's git has changed refs or objects meanwhile.
func (r *repositoryMerge) isUndisturbed() bool {
	for _, e := range r.edits {
		isUpkeep := e.part == cachePart || e.part == objectPart && !e.Want.IsFile
		if (isUpkeep || e.part == refPart || e.inner == "logs/HEAD") && r.touched(e) {
			return false
		}
	}
	return len(r.notes) == 0
}

// ruleTheRest rules on all but refs and checkouts.
func (r *repositoryMerge) ruleTheRest() {
	// Git's upkeep removes objects that it found no use for. That holds only while the owner makes
	// none, and its caches describe what it left.
	upkeepLands := r.occasion != Apply && r.isUndisturbed()
	for _, e := range r.edits {
		switch {
		case e.part == objectPart && (e.Want.IsFile || e.Want.IsDir || r.rewinds()):
		case e.part == objectPart || e.part == cachePart:
			if !upkeepLands {
				r.rulings[e.name] = Ruling{Action: Leave}
			}
		case e.part == scratchPart && r.touched(e):
			r.rulings[e.name] = Ruling{Action: Leave}
		case e.inner == "config" && r.touched(e):
			r.mergeConfig(e)
		}
	}
}

func (r *repositoryMerge) mergeConfig(e *edit) {
	base, haveBase := e.Base.content()
	want, haveWant := e.Want.content()
	now, haveNow := r.now(e.name).content()
	merged, clean := mergeSections(base, now, want)
	if haveBase && haveWant && haveNow && clean && e.Want.IsFile {
		r.rulings[e.name] = Ruling{Action: Write, Content: merged}
	}
}

func (r *repositoryMerge) rewinds() bool { return r.occasion == Undo || r.occasion == Redo }

// touched reports whether the folder no longer has an edit's base, or one that says the same.
func (r *repositoryMerge) touched(e *edit) bool {
	if e == nil || e.Untouched || e.isDirectory() {
		return false
	}
	now := r.now(e.name)
	if now.IsFile != e.Base.IsFile || e.part == objectPart {
		return true
	}
	return !r.same(e, e.Base, now)
}

// same reports whether two versions of an edit's path are known to say the same.
func (r *repositoryMerge) same(e *edit, a, b Side) bool {
	x, haveX := a.content()
	y, haveY := b.content()
	if !haveX || !haveY || a.IsFile != b.IsFile {
		return false
	}
	return bytes.Equal(x, y) || e.inner == "index" && SameStaged(r.unsplit(e, x), r.unsplit(e, y))
}

// unsplit returns nil for an index that cannot be read whole.
func (r *repositoryMerge) unsplit(e *edit, index []byte) []byte {
	whole, _ := Unsplit(index, e.dir, r.Files)
	return whole
}

// base returns an edit's Base, from the folder if that still has it.
func (r *repositoryMerge) base(e *edit) Side {
	if e.Untouched {
		return r.now(e.name)
	}
	return e.Base
}

func (r *repositoryMerge) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// where names a git directory for a sentence, unless it is the folder's own.
func where(dir string) string {
	if dir == DirName || strings.HasPrefix(dir, SharedDir) {
		return ""
	}
	return fmt.Sprintf(" in %q", dir)
}

// remember makes the rulings part of the folder, as later merges see it.
func (r *repositoryMerge) remember() {
	for name, e := range r.edits {
		action := r.rulings[name].Action
		if e.part == objectPart && e.Want.IsFile && action == AsFile {
			r.added[name] = e.Want
		} else if e.part != objectPart && (action == AsFile || action == Take) {
			r.files[name] = e.Want
		}
	}
	for name, ruling := range r.rulings {
		if ruling.Action == Write {
			r.files[name] = sideOf(ruling.Content)
		}
	}
	for _, note := range r.notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
	r.Switches = append(r.Switches, r.switches...)
}
