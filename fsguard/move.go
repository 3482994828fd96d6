//go:build linux

package fsguard

import (
	"os"
	"strconv"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/lazy"
)

// HoldStill calls do while nothing can change the workspace, so that its folder, state
// and history can be copied as of one moment. Writes and commits wait, and do must make none.
func (w *Workspace) HoldStill(do func() error) error {
	w.expiry.running.Lock()
	defer w.expiry.running.Unlock()
	var failure error
	err := w.tree.AsWriter(func() error {
		failure = do()
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}

// storedInode finds the Ino of a history.Identity. Inside a JSON string its quotes would be escaped.
var storedInode = lazy.Regexp(`,"ino":\d+`)

// Renumber readies a copy of a workspace's folder, state and history for [Open]. The
// state knows files by their inode numbers, so inodes must give the copy's number for
// each of the original's.
func Renumber(stateDir, historyDir string, inodes map[uint64]uint64) error {
	const prefix = len(`,"ino":`)
	// The files that no longer exist get numbers that no file of the copy will have.
	const unreal = 1 << 63
	vanished := map[uint64]uint64{}
	renumber := func(field []byte) []byte {
		old, _ := strconv.ParseUint(string(field[prefix:]), 10, 64)
		number, exists := inodes[old]
		if !exists {
			if vanished[old] == 0 {
				vanished[old] = unreal + uint64(len(vanished))
			}
			number = vanished[old]
		}
		return strconv.AppendUint(field[:prefix:prefix], number, 10)
	}
	files, err := history.RecordFiles(historyDir)
	if err != nil {
		return err
	}
	files = append(files, delta.JournalFile(deltaDir(stateDir)))
	groups, err := os.ReadDir(asideDir(stateDir))
	if err != nil && !beneath.Absent(err) {
		return err
	}
	for _, group := range groups {
		files = append(files, delta.JournalFile(asideDir(stateDir)+"/"+group.Name()))
	}
	for _, file := range files {
		if err := rewrite(file, renumber); err != nil && !beneath.Absent(err) {
			return err
		}
	}
	return nil
}

func deltaDir(stateDir string) string { return stateDir + "/delta" }
func asideDir(stateDir string) string { return stateDir + "/aside" }

// rewrite makes a new file, since a receipt is a hard link to a record and each must change once.
func rewrite(file string, renumber func([]byte) []byte) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := os.Remove(file); err != nil {
		return err
	}
	return os.WriteFile(file, storedInode().ReplaceAllFunc(data, renumber), 0o600)
}
