//go:build linux

package guard

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/towline-dev/towline/internal/disk/git"
)

// The bounds on TrackedDirs. Such an index holds some 300,000 files.
const (
	maxTrackedIndex = 32 << 20
	maxTrackedDirs  = 1 << 16
)

// TrackedDirs counts the tracked names in each directory of the folder's own repository. It is
// empty if there is none that the agent can use, or if its index is too large or cannot be read.
// The paths come from the index unchecked, and may be hidden.
func (g *Git) TrackedDirs() map[string]int {
	gitDir := git.DirName
	if g.layout.Shared != "" {
		gitDir = cmp.Or(g.registration, git.SharedDir)
	}
	name := gitDir + "/index"
	info, err := fs.Stat(g.Before, name)
	if err != nil || info.Size() > maxTrackedIndex || g.Unreadable(name, false) {
		return nil
	}
	index, _ := readIndexFile(g.Before, name)
	paths, err := git.Tracked(index)
	if errors.Is(err, git.ErrSplitIndex) {
		index, _ = git.Unsplit(index, gitDir, g.Before)
		paths, _ = git.Tracked(index)
	}
	counts := map[string]int{}
	for _, path := range paths {
		if len(counts) >= maxTrackedDirs {
			break
		}
		countInParents(counts, strings.TrimSuffix(path, "/"))
	}
	if len(counts) > 0 {
		counts[gitDir]++ // to describe the index, the server must filter it, which is slow
	}
	return counts
}

// countInParents counts a path in its directory, and that in its own if it is new.
func countInParents(counts map[string]int, path string) {
	for {
		slash := strings.LastIndexByte(path, '/')
		if slash < 0 {
			counts["."]++
			return
		}
		path = path[:slash]
		counts[path]++
		if counts[path] > 1 {
			return
		}
	}
}
