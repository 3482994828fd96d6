//go:build linux

package session

import (
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// spareParts are the directories of a session that tools fill again by themselves, or that are temporary.
var spareParts = []struct{ dir, what string }{
	{tmpDir, "the sandbox's /tmp"},
	{"sandbox/layers", "what commands added to your shared caches"},
	{homeDir + "/.cache", "the sandbox's ~/.cache"},
	{homeDir + "/.npm/_cacache", "npm's cache"},
	{homeDir + "/.local/share/pnpm/store", "pnpm's store"},
	{homeDir + "/go/pkg/mod", "Go's module cache"},
	{homeDir + "/.cargo/registry", "cargo's registry cache"},
	{homeDir + "/.m2/repository", "Maven's repository"},
	{homeDir + "/.gradle/caches", "Gradle's caches"},
}

// Spare is a part of a session that can be made again.
type Spare struct {
	What  string
	Bytes int64
	dir   string
}

// Spares lists the parts that can be made again, and hold something. The caller must hold the session's lock.
func (s Session) Spares() (spares []Spare, err error) {
	err = withTree(s.Path("."), func(root *beneath.Root) error {
		for _, part := range spareParts {
			// Commands can put a link at any of these names. The root follows none.
			stat, err := root.Lstat(part.dir)
			if err != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFDIR {
				continue
			}
			if bytes := DiskUse(s.Path(part.dir)); bytes > 0 {
				spares = append(spares, Spare{part.what, bytes, part.dir})
			}
		}
		return nil
	})
	return spares, err
}

// Drop deletes a part that Spares listed.
func (s Session) Drop(spare Spare) error {
	return withTree(s.Path("."), func(root *beneath.Root) error { return root.RemoveAll(spare.dir) })
}

// DiskUse returns about how many bytes the files beneath a directory of the state take. It changes
// nothing, and so passes over what it may not read.
func DiskUse(dir string) (bytes int64) {
	linked := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // the walk returns no error
		switch {
		case err != nil:
			return nil
		case entry.IsDir() && strings.HasSuffix(path, "/"+mountDir):
			return fs.SkipDir // the workspace may be mounted here
		case entry.IsDir():
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return nil
		}
		stat := info.Sys().(*syscall.Stat_t)
		if !linked[stat.Ino] {
			bytes += stat.Blocks * 512
		}
		if stat.Nlink > 1 {
			linked[stat.Ino] = true
		}
		return nil
	})
	return bytes
}
