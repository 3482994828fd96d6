//go:build linux

package review

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/git"
)

// maxRead is how many files of a part are read when it is opened. The rest stay Unread.
const maxRead = 2000

// part sorts steps into rows, and reads the source files.
func (b *builder) part(steps []fsguard.Step) (Part, error) {
	var part Part
	for _, step := range steps {
		if step.State != fsguard.Committed {
			part.Waiting = append(part.Waiting, step.Change)
		}
	}
	files := b.sumUp(steps)
	if err := b.addClashes(files, part.Waiting); err != nil {
		return part, err
	}
	ignorer, err := b.ignorer(files)
	if err != nil {
		return part, err
	}
	listed, repositories := b.fold(ignorer, files, &part)
	for _, dir := range slices.Sorted(maps.Keys(repositories)) {
		repository, err := b.repository(dir, repositories[dir])
		if err != nil {
			return part, err
		}
		repository.takeDirectories(part.Waiting)
		part.Git = append(part.Git, repository)
		b.review.Task.Commits += len(repository.Commits)
	}

	slices.SortStableFunc(listed, func(a, b File) int { return cmp.Compare(a.rank(), b.rank()) })
	listed, err = b.readWithRenames(listed)
	if err != nil {
		return part, err
	}
	for _, file := range listed {
		if file.State == fsguard.Held {
			part.Held = append(part.Held, file)
		} else {
			part.Files = append(part.Files, file)
		}
		b.review.Task.Files++
		if !file.Generated {
			b.review.Task.Added += file.Added
			b.review.Task.Removed += file.Removed
		}
	}
	return part, nil
}

// rank puts first the files that most need reading.
func (f File) rank() int {
	switch {
	case f.State == fsguard.Held:
		return 0
	case !f.Generated:
		return 1
	}
	return 2
}

// sumUp returns an Unread file for each path that ends up changed, sorted. A directory that
// came or went with other paths has none, and goes with the file in it if there is only one.
func (b *builder) sumUp(steps []fsguard.Step) []File {
	byPath := map[string][]fsguard.Step{}
	for _, step := range steps {
		byPath[step.Path] = append(byPath[step.Path], step)
	}
	var files []File
	children := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		file := b.file(byPath[name])
		unchanged := file.OldMode == file.Mode && (file.Mode == 0 || isDir(file.Mode))
		if !unchanged || len(file.Waiting) > 0 {
			files = append(files, file)
			children[path.Dir(name)]++
		}
	}
	carried := map[string][]fsguard.Change{}
	shown := files[:0]
	for _, file := range files {
		if parent := path.Dir(file.Path); children[parent] == 1 {
			file.Waiting = append(file.Waiting, carried[parent]...)
		}
		newMode := file.OldMode != 0 && file.Mode != 0 && file.OldMode != file.Mode
		if file.IsDir() && !newMode && children[file.Path] > 0 {
			carried[file.Path] = file.Waiting
			continue
		}
		shown = append(shown, file)
	}
	return shown
}

// file sums up the steps of one path. Those that were undone count only if all were.
func (b *builder) file(steps []fsguard.Step) File {
	isUndone := func(step fsguard.Step) bool { return step.Undone }
	if slices.ContainsFunc(steps, func(step fsguard.Step) bool { return !step.Undone }) {
		steps = slices.DeleteFunc(steps, isUndone)
	}
	first, last := steps[0], steps[len(steps)-1]
	file := File{
		Row:  Row{Path: last.Path, State: stateOf(last), Version: cmp.Or(last.Fingerprint, last.Group)},
		Kind: fsguard.Modified, OldMode: first.Before, Mode: last.After, Unread: true, steps: steps,
	}
	switch {
	case file.Mode == 0:
		file.Kind = fsguard.Deleted
	case file.OldMode == 0:
		file.Kind = fsguard.Added
	}
	if last.State == fsguard.Held {
		file.Reason = last.Reason
	}
	if last.State != fsguard.Committed {
		file.Waiting = []fsguard.Change{last.Change}
		for _, label := range tasksOf([]fsguard.Step{last}) {
			if !slices.Contains(b.tasks, label) {
				file.SharedWith = append(file.SharedWith, label)
			}
		}
	}
	return file
}

// IsDir reports whether the path is a directory, and was nothing else.
func (f File) IsDir() bool {
	return (f.OldMode == 0 || isDir(f.OldMode)) && (f.Mode == 0 || isDir(f.Mode)) && f.OldMode|f.Mode != 0
}

func isDir(mode uint32) bool { return mode&unix.S_IFMT == unix.S_IFDIR }

// slashed returns the path, with a slash after that of a directory.
func (f File) slashed() string {
	if f.IsDir() {
		return f.Path + "/"
	}
	return f.Path
}

// fold puts the noise among files in the part's folds. It returns the files to list, and git's by directory.
func (b *builder) fold(ignorer Ignorer, files []File, part *Part) (listed []File, repositories map[string][]File) {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.slashed()
	}
	noise := findNoise(ignorer, names)
	rewritten := rewrites(files, noise, b.requests)
	folds := map[place]*Fold{}
	repositories = map[string][]File{}
	for i, file := range files {
		place := noise[names[i]]
		stands := file.State == fsguard.Held || b.byHand[file.Path] || rewritten[file.Path]
		switch {
		case place.why == inGit && (!stands || isStore(file.Path)):
			repositories[place.dir] = append(repositories[place.dir], file)
			continue
		case place.dir == "":
			named := stands || slices.Contains(b.query.Paths, file.Path)
			file.Generated = !named && (place.why != "" || isGeneratedFile(file.Path))
		case stands || file.Clash != "":
			file.Within = place.dir
		case !b.unfolds(place.dir):
			if folds[place] == nil {
				folds[place] = &Fold{Row: Row{Path: place.dir}, Why: place.why}
			}
			folds[place].add(file)
			continue
		}
		listed = append(listed, file)
	}
	for _, fold := range folds {
		fold.Row = rowOf(fold.Path, fold.Files)
		part.Folds = append(part.Folds, *fold)
		b.review.Task.Folded += fold.Added + fold.Modified + fold.Deleted
	}
	slices.SortFunc(part.Folds, func(a, b Fold) int { return strings.Compare(a.Path, b.Path) })
	for i := range part.Folds {
		part.Folds[i].takeDirectories(part.Waiting)
	}
	return listed, repositories
}

// unfolds reports whether the query names a folded directory, or something in it.
func (b *builder) unfolds(dir string) bool {
	return slices.ContainsFunc(b.query.Paths, func(name string) bool {
		return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
	})
}

func (f *Fold) add(file File) {
	f.Files = append(f.Files, file)
	switch {
	case file.IsDir():
	case file.Kind == fsguard.Added:
		f.Added++
	case file.Kind == fsguard.Deleted:
		f.Deleted++
	default:
		f.Modified++
	}
}

// takeDirectories adds the waiting directories at or beneath the row's path to its changes.
func (r *Row) takeDirectories(waiting []fsguard.Change) {
	has := map[string]bool{}
	for _, change := range r.Waiting {
		has[change.Path] = true
	}
	for _, change := range waiting {
		if change.IsDir && !has[change.Path] && (change.Path == r.Path || strings.HasPrefix(change.Path, r.Path+"/")) {
			r.Waiting = append(r.Waiting, change)
		}
	}
}

// rowOf returns the row that stands for several files.
func rowOf(dir string, files []File) Row {
	row := Row{Path: dir}
	versions := sha256.New()
	for _, file := range files {
		row.State = moreUrgent(row.State, file.State)
		row.Reason = cmp.Or(row.Reason, file.Reason)
		row.Clash = cmp.Or(row.Clash, file.Clash)
		row.Waiting = append(row.Waiting, file.Waiting...)
		fmt.Fprint(versions, file.Path, "\x00", file.Version, "\x00")
	}
	row.Version = fmt.Sprintf("%.12x", versions.Sum(nil))
	return row
}

// inGitDir returns the part of a path within its git directory.
func inGitDir(name string) (dir, inner string, ok bool) {
	dir, ok = git.Dir(name)
	return dir, strings.TrimPrefix(strings.TrimPrefix(name, dir), "/"), ok
}
