//go:build linux

package fsguard

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// dropRefreshedIndexes takes each index that git has only refreshed out of the delta and of the
// paths. While it waited it would hide the owner's, and the agent's next commit would revert theirs.
func (w *Workspace) dropRefreshedIndexes(tx *tree.Tx, paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		if !guard.IsIndex(path) || !w.isRefreshed(path) {
			return false
		}
		dropped := []string{path}
		return w.revert(tx, dropped, func() error { return w.delta.Clear(dropped) }) == nil
	})
}

func (w *Workspace) isRefreshed(index string) bool {
	e := w.delta.Get(index)
	if e.File == nil || e.BaseFile == nil {
		return false
	}
	unmarked, err := w.forOwner(w.delta, index, e)
	if err != nil {
		return false
	}
	defer w.delta.Abandon(unmarked)
	base := history.File{Root: w.delta.Files, Path: e.BaseFile.Name()}
	now := history.File{Root: w.delta.Files, Path: unmarked.Name()}
	return history.SameContent(index, base, now)
}

// restampIndexes follows a commit. It makes each git index that landed describe the files as they now are
// in the folder; see [guard.Stamps]. If that fails, git only has to read those files again.
func (w *Workspace) restampIndexes(tx *tree.Tx, changes []history.Change) {
	var indexes []string
	for _, change := range changes {
		switch {
		case change.Ignored || !tree.IsRegular(change.Mode) && !tree.IsLink(change.Mode):
		case guard.IsIndex(change.Path):
			indexes = append(indexes, change.Path)
		case !guard.Classify(change.Path).InRepository():
			if file, ok := tx.AsLanded(change.Path); ok {
				shown := guard.NewStamp(file.ShownInode, file.ShownCtime)
				w.git.Stamps.Note(change.Path, shown, guard.NewStamp(file.Inode, file.Ctime))
			}
		}
	}
	for _, path := range indexes {
		file, err := w.folder.OpenFile(path, unix.O_RDWR|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		_ = w.git.Restamp(path, file)
		file.Close()
		tx.Refilter(path)
	}
}
