//go:build linux

package fsguard

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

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
