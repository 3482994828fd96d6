//go:build linux

package history

import (
	"io/fs"
	"os"
	"path/filepath"
)

// RecordFiles returns the files of the history in dir that hold an [Identity].
func RecordFiles(dir string) (files []string, err error) {
	const commit = "commits/*/"
	for _, pattern := range []string{commit + journalFile, commit + rollbackFile, commit + recordFile, "receipts/*"} {
		matches, err := fs.Glob(os.DirFS(dir), pattern)
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			files = append(files, filepath.Join(dir, match))
		}
	}
	return files, nil
}
