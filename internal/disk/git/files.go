// Package git reads git's files. The filesystem core uses it through fsguard/internal/guard,
// and its history for merges and for old versions.
//
//   - [Holds] says which changes the owner's tools would run unasked, and keeps
//     the parts of one git operation together.
//   - [MarkHidden] and [UnmarkHidden] keep git in the sandbox from taking a
//     hidden file for a deleted one.
//   - [Merger] merges the agent's changes to a repository with the owner's, by their meaning.
//   - [Inspect] and [HiddenInHistory] find what the owner should know at the start.
//   - [Ignore] matches gitignore files, and [Mirrorer] copies the owner's settings for the sandbox.
//
// A repository's configuration can name programs, and the agent can write to the
// repository, so the package reads git's files itself. Where it does run git, to
// read objects, it keeps that configuration out of git's sight.
//
// Paths are slash-separated and relative to the shared folder, with "." for the
// folder itself. A file system passed in should implement [fs.ReadLinkFS].
package git

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/internal/disk/subpath"
)

const (
	maxSmallFile = 4 << 20 // a config, ignore or redirecting file
	maxLinks     = 40
)

var byteOrderMark = []byte("\ufeff")

func readSmall(fsys fs.FS, name string) ([]byte, error) { return readUpTo(fsys, name, maxSmallFile) }

// readUpTo reads a regular file. It looks first, since opening a FIFO would block,
// and reads no more than the size that it saw: a link can lead to a file in /proc
// that claims to be empty and never ends.
func readUpTo(fsys fs.FS, name string, limit int64) ([]byte, error) {
	info, err := fs.Lstat(fsys, name)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		info, err = fs.Stat(fsys, name)
	}
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > limit:
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrInvalid}
	case info.Size() == 0:
		return []byte{}, nil
	}
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := make([]byte, info.Size())
	n, err := io.ReadFull(file, content)
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		err = nil // it has shrunk
	}
	return content[:n], err
}

// firstLine returns the first line of a file, or "" if it cannot be read.
func firstLine(fsys fs.FS, name string) string {
	content, _ := readSmall(fsys, name)
	line, _, _ := bytes.Cut(content, []byte("\n"))
	return strings.TrimRight(string(line), "\r")
}

// DirName is the name of a repository's git directory in its worktree.
const DirName = ".git"

// Dir returns the outermost .git directory that name is, or lies in. [SharedDir] is one too.
func Dir(name string) (dir string, ok bool) {
	if subpath.Within(name, DirName) {
		return DirName, true
	}
	if subpath.Within(name, SharedDir) {
		return SharedDir, true
	}
	if at := strings.Index(name, "/"+DirName+"/"); at >= 0 {
		return name[:at+1+len(DirName)], true
	}
	if strings.HasSuffix(name, "/"+DirName) {
		return name, true
	}
	return "", false
}

func inDotGit(name string) bool {
	_, ok := Dir(name)
	return ok
}

// absolute resolves a path that one of git's files gives relative to dir.
func absolute(dir, name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return path.Join(filepath.ToSlash(home), rest)
		}
	}
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// realPath says where the owner's tools would find a path, if it exists. It follows
// any link, so the result is only for comparing: [host] is the way to read.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return filepath.ToSlash(resolved)
	}
	return name
}
