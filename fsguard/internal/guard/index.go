//go:build linux

package guard

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/towline-dev/towline/internal/disk/git"
)

// Filters reports, from its name, whether a file may be an index or a copy of one.
func (*Git) Filters(name string) bool {
	base := name[strings.LastIndexByte(name, '/')+1:]
	for _, prefix := range []string{"index", "next-index", "sharedindex"} {
		if strings.HasPrefix(base, prefix) {
			return Classify(name).InRepository()
		}
	}
	return false
}

// Filter returns what the agent reads in place of a file of the folder, or nil for the
// file itself. An index gets its hidden files marked, so that git does not take them
// for deleted, and loses the caches that name them. Filter does not use g.After.
func (g *Git) Filter(name string, content io.Reader, size int64) []byte {
	index, err := readIndex(content, size)
	var shown []byte
	if err == nil && index != nil {
		shown, err = g.forAgent(name, index, g.Before)
	}
	if err == nil {
		return g.withSandboxStamps(name, index, shown)
	}
	// A short read means that it has just been replaced, and a copy may be half written.
	if IsIndex(name) && !errors.Is(err, io.ErrUnexpectedEOF) {
		g.Warn(fmt.Sprintf("Git will not work in the sandbox, because %q cannot be read: %v.", name, err))
	}
	return []byte{} // git refuses an empty index, so it commits no deletion either
}

// withSandboxStamps returns shown, which is nil if it is the same as index, with the stamps that the agent sees.
func (g *Git) withSandboxStamps(name string, index, shown []byte) []byte {
	if shown != nil {
		index = shown
	}
	if restamped := g.Stamps.forAgent(g.worktreeOf(name), index); restamped != nil {
		return restamped
	}
	return shown
}

// Restamp gives an index that has just landed the stamps that the owner sees.
func (g *Git) Restamp(name string, file *os.File) error {
	return g.Stamps.forOwner(g.worktreeOf(name), file)
}

// Amend returns what a lock file of the agent's should hold before it is renamed into
// place, or nil. A new index may have gained hidden files, as after a checkout.
func (g *Git) Amend(lock string) []byte {
	name := strings.TrimSuffix(lock, lockSuffix)
	if !IsIndex(name) {
		return nil
	}
	index, _ := readIndexFile(g.After, lock)
	marked, _ := g.forAgent(name, index, g.Before, g.After) // what git could not read needs no marks
	return marked
}

// ForOwner returns what to commit in place of the agent's index, or nil for the file
// itself. The marks that the sandbox needed would hide the owner's own edits.
func (g *Git) ForOwner(name string, content io.Reader, size int64) ([]byte, error) {
	index, err := readIndex(content, size)
	if errors.Is(err, git.ErrLargeIndex) {
		return nil, nil // an index that cannot be read was not marked either
	} else if err != nil {
		return nil, err
	}
	owners, _ := readIndexFile(g.Before, name) // there may be none
	owners, _ = git.Unsplit(owners, path.Dir(name), g.Before)
	unmark := func(index []byte) ([]byte, bool, error) { return git.UnmarkHidden(index, owners, g.hiddenFor(name)) }
	unmarked, _ := rewrite(name, index, unmark, g.Before, g.After) // likewise
	return unmarked, nil
}

func (g *Git) forAgent(name string, index []byte, places ...fs.FS) ([]byte, error) {
	hide := git.MarkHidden
	if strings.HasPrefix(path.Base(name), git.SharedIndexPrefix) {
		hide = git.OmitHidden // the agent gets the index whole, and so never needs this half
	}
	hidden := g.hiddenFor(name)
	return rewrite(name, index, func(index []byte) ([]byte, bool, error) { return hide(index, hidden) }, places...)
}

// rewrite returns an index after edit, or nil if that changes nothing. A split index is
// first joined with its other half, from one of the places.
func rewrite(name string, index []byte, edit func([]byte) ([]byte, bool, error), places ...fs.FS) ([]byte, error) {
	edited, changed, err := edit(index)
	if errors.Is(err, git.ErrSplitIndex) {
		whole, err := git.Unsplit(index, path.Dir(name), places...)
		if err != nil {
			return nil, err
		}
		edited, _, err = edit(whole)
		return edited, err
	}
	if !changed {
		return nil, err
	}
	return edited, nil
}

// hiddenFor returns the test for the hidden paths in an index.
func (g *Git) hiddenFor(name string) func(string) bool { return g.hiddenIn(g.worktreeOf(name)) }

// worktreeOf returns the directory that an index's paths start from. One whose worktree is
// unknown, or outside the folder, is judged as that of the repository around it.
func (g *Git) worktreeOf(name string) string {
	worktree, ok := g.layout.Worktree(g.Before, path.Dir(name))
	if !ok {
		worktree = path.Dir(Classify(name).Repository)
	}
	return worktree
}

// readIndex returns nil, and no error, for content that is no index.
func readIndex(content io.Reader, size int64) ([]byte, error) {
	start := make([]byte, min(size, 4))
	if _, err := io.ReadFull(content, start); err != nil || !git.LooksLikeIndex(start) {
		return nil, err
	}
	if size > git.MaxIndexSize {
		return nil, git.ErrLargeIndex
	}
	index := make([]byte, size)
	_, err := io.ReadFull(content, index[copy(index, start):])
	return index, err
}

func readIndexFile(fsys fs.FS, name string) ([]byte, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return readIndex(file, info.Size())
}
