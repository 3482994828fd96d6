//go:build linux

package fsguard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

// maxEdit bounds a file that Edit holds in memory.
const maxEdit = 256 << 20

// FS returns the workspace as a read-only file system, under the rules. It
// implements fs.ReadDirFS, fs.ReadFileFS, fs.ReadLinkFS and fs.StatFS, and takes
// names that are not UTF-8.
func (w *Workspace) FS() fs.FS { return w.tree.View() }

// Stat describes a file. Like every call but Lstat, Readlink, Remove and Rename,
// it follows a final link, and the rules apply to the link's target.
func (w *Workspace) Stat(path string) (Info, error) { return w.stat("stat", path, true) }

// Lstat describes a file or a link.
func (w *Workspace) Lstat(path string) (Info, error) { return w.stat("lstat", path, false) }

func (w *Workspace) stat(op, path string, follow bool) (Info, error) {
	if err := w.CheckFolder(); err != nil {
		return Info{}, err
	}
	found, err := w.tree.View().Find(path, follow)
	if err != nil {
		return Info{}, tree.PathError(op, path, err)
	}
	return Info{found.Info(path), found.Level}, nil
}

// Readlink returns where a link points.
func (w *Workspace) Readlink(path string) (string, error) {
	if err := w.CheckFolder(); err != nil {
		return "", err
	}
	return w.tree.View().ReadLink(path)
}

// ReadDir describes what is in a directory, sorted by name.
func (w *Workspace) ReadDir(path string) ([]Info, error) {
	if err := w.CheckFolder(); err != nil {
		return nil, err
	}
	all, err := w.tree.View().Describe(path)
	infos := make([]Info, len(all))
	for i, found := range all {
		infos[i] = Info{found.Info(found.Path), found.Level}
	}
	return infos, tree.PathError("readdir", path, err)
}

// Open opens a regular file for reading. A directory gives EISDIR, and a FIFO,
// socket or device EINVAL.
func (w *Workspace) Open(path string) (*os.File, error) {
	if err := w.CheckFolder(); err != nil {
		return nil, err
	}
	file, err := w.tree.View().OpenFile(path)
	return file, tree.PathError("open", path, err)
}

// Watch returns up to limit changes beneath dir that came after cursor, whoever
// made them. An empty cursor means now. If there are none it waits, and when ctx
// ends returns just a cursor.
func (w *Workspace) Watch(ctx context.Context, dir, cursor string, limit int) (WatchResult, error) {
	if err := w.CheckFolder(); err != nil {
		return WatchResult{}, err
	}
	page, err := w.feed.Read(ctx, dir, cursor, limit)
	result := WatchResult{Cursor: page.Cursor, Truncated: page.Truncated}
	for _, event := range page.Events {
		change := Change{Path: event.Path, Kind: kindOf(event.Before, event.After), IsDir: event.IsDir}
		result.Changes = append(result.Changes, change)
	}
	return result, tree.PathError("watch", dir, err)
}

// Write replaces a file, or makes it and its parents. The new content appears whole
// or not at all.
//
// If a file operation takes effect but its commit fails, it returns both an error
// and an Outcome that says the change is kept.
func (w *Workspace) Write(label Label, path string, content io.Reader, options WriteOptions) (Outcome, error) {
	if w.config.MaxDelta > 0 {
		content = io.LimitReader(content, w.config.MaxDelta+1) // which is then refused
	}
	store := func(perm uint32) (*delta.File, error) { return w.delta.Store(content, perm, nil) }
	return w.put(label, path, options, store)
}

// Adopt is [Workspace.Write] without the copy. It may take the file at source even
// if it then fails. That file must be on the filesystem of Config.StateDir, have no
// other name, and not be open for writing.
func (w *Workspace) Adopt(label Label, path, source string, options WriteOptions) (Outcome, error) {
	return w.put(label, path, options, func(perm uint32) (*delta.File, error) { return w.delta.Adopt(source, perm) })
}

func (w *Workspace) put(
	label Label, path string, options WriteOptions, store func(perm uint32) (*delta.File, error),
) (Outcome, error) {
	// Refuse before taking what may be a great deal of content.
	if err := w.CheckFolder(); err != nil {
		return Outcome{}, err
	}
	found, err := w.tree.View().Find(path, true)
	if err != nil && (err != unix.ENOENT || found.Path == "") {
		return Outcome{}, tree.PathError("write", path, err)
	}
	if !tree.IsDir(found.Stat.Mode) && w.tree.Level(found.Path, false) < rules.Write {
		return Outcome{}, tree.PathError("write", path, unix.EACCES)
	}
	perm := uint32(options.Mode.Perm())
	staged, err := store(cmp.Or(perm, found.Stat.Mode, 0o644))
	if err != nil {
		return Outcome{}, tree.PathError("write", path, err)
	}
	taken := false
	outcome, err := w.operate("write", path, label, func(tx *tree.Tx) error {
		if err := w.checkSum(path, options.IfMatch); err != nil {
			return err
		}
		taken = true
		return tx.Put(path, staged, perm)
	})
	if !taken {
		w.delta.Abandon(staged)
	}
	return outcome, err
}

func (w *Workspace) checkSum(path, want string) error {
	if want == "" {
		return nil
	}
	file, err := w.tree.View().OpenFile(path)
	if err == unix.ENOENT {
		return fmt.Errorf("%w: the file no longer exists", ErrConflict)
	} else if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(sum, want) {
		return fmt.Errorf("%w: the file has changed, and its SHA-256 is now %s", ErrConflict, sum)
	}
	return nil
}

// Edit replaces a file with what edit makes of its content, while nothing else in
// the workspace can change it. An error from edit is returned as it is. A file
// over 256 MiB gives EFBIG. Edit may be called again, if the owner saves the file
// meanwhile, and must not change the workspace.
func (w *Workspace) Edit(label Label, path string, edit func(old []byte) ([]byte, error)) (Outcome, error) {
	var editErr error
	outcome, err := w.operate("edit", path, label, func(tx *tree.Tx) error {
		for attempt := 0; ; attempt++ {
			found, old, err := w.readForEdit(path)
			if err != nil {
				return err
			}
			var content []byte
			content, editErr = edit(old)
			if editErr != nil {
				return editErr
			}
			staged, err := w.delta.Store(bytes.NewReader(content), found.Stat.Mode, nil)
			if err != nil {
				return err
			}
			err = tx.Replace(found, staged)
			if err != unix.ESTALE {
				return err
			}
			if attempt == 3 {
				return fmt.Errorf("%w: the file keeps changing", ErrConflict)
			}
		}
	})
	return outcome, cmp.Or(editErr, err)
}

func (w *Workspace) readForEdit(path string) (tree.Found, []byte, error) {
	found, err := w.tree.View().Find(path, true)
	switch {
	case err != nil:
		return found, nil, err
	case found.Level < rules.Write:
		return found, nil, unix.EACCES
	case found.Stat.Size > maxEdit:
		return found, nil, unix.EFBIG
	}
	content, err := w.tree.View().ReadFile(found.Path)
	return found, content, err
}

// Mkdir makes a directory and its parents, unless they exist. A zero mode follows the umask.
func (w *Workspace) Mkdir(label Label, path string, mode fs.FileMode) (Outcome, error) {
	return w.operate("mkdir", path, label, func(tx *tree.Tx) error {
		return tx.Mkdir(path, cmp.Or(uint32(mode.Perm()), beneath.Umasked(0o777)))
	})
}

// Remove removes a file, a link or an empty directory, or with recursive, any
// directory. If the rules protect anything in it, nothing is removed.
func (w *Workspace) Remove(label Label, path string, recursive bool) (Outcome, error) {
	return w.operate("remove", path, label, func(tx *tree.Tx) error {
		return tx.Remove(path, recursive)
	})
}

// Rename moves a file or a directory as rename(2) does, and makes the parents of
// its new name. All that moves must be writable under both names.
func (w *Workspace) Rename(label Label, from, to string) (Outcome, error) {
	var paths []string
	outcome, err := w.operate("rename", from, label, func(tx *tree.Tx) (err error) {
		paths, err = tx.Rename(from, to)
		return err
	})
	if err == nil && filepath.Base(paths[1]) != filepath.Base(to) {
		outcome.notef("The folder ignores letter case, so %q keeps its spelling. "+
			"To change that, rename it to another name, and back once that is committed.", paths[1])
	}
	return outcome, err
}

// operate runs a file operation, and commits its changes.
func (w *Workspace) operate(op, path string, label Label, do func(*tree.Tx) error) (Outcome, error) {
	tx, err := w.tree.Begin()
	if err != nil {
		return Outcome{}, tree.PathError(op, path, err)
	}
	defer w.end(tx)
	if err := w.CheckFolder(); err != nil {
		return Outcome{}, err
	}
	if err := w.retrySetAside(tx); err != nil {
		return Outcome{}, err
	}
	tx.Brief = !w.config.Review
	full := w.tree.Full()
	author := newAuthor(label, delta.Running)
	w.delta.Act([]*delta.Author{author})
	err = do(tx)
	w.delta.Act(nil)
	if err != nil {
		return Outcome{Full: w.tree.Full() > full}, tree.PathError(op, path, err)
	}
	paths := author.Paths()
	// What keeps nothing of a path's content need not wait for whoever wrote that.
	supersedes := op == "write" || op == "remove"
	if supersedes {
		for _, path := range paths {
			w.overtake(path)
			w.quiet.forget(path)
		}
		err = w.delta.Supersede(author)
	}
	outcome, concludeErr := w.conclude(tx, author, paths, nil)
	return outcome, errors.Join(concludeErr, err, w.delta.Finish(author))
}
