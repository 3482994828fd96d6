package agentlink

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// FS returns the workspace as a read-only file system, for [fs.WalkDir],
// [net/http.FS] and the like. The context governs all that is done through it.
// Its files can seek, and each FileInfo's Sys is a [protocol.Entry].
func (c *Client) FS(ctx context.Context) fs.FS { return workspaceFS{ctx, c} }

type workspaceFS struct {
	ctx    context.Context
	client *Client
}

var _ interface {
	fs.ReadFileFS
	fs.ReadDirFS
	fs.StatFS
	fs.ReadLinkFS
} = workspaceFS{}

// onPath runs do if name is valid, and gives its error the form that io/fs asks for.
func onPath[T any](op, name string, do func() (T, error)) (T, error) {
	var none T
	if !fs.ValidPath(name) {
		return none, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	value, err := do()
	if err != nil {
		return none, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return value, nil
}

func (w workspaceFS) Open(name string) (fs.File, error) {
	return onPath("open", name, func() (fs.File, error) {
		// Asking both at once opens and reads a small file in one round trip.
		askStat := &protocol.Request{Type: protocol.OpStat, Path: name}
		results, err := w.client.Batch(w.ctx, askStat, w.client.firstRange(name))
		if err != nil {
			return nil, err
		}
		stat, first := results[0], results[1]
		entry, err := entryOf(stat, stat.Err())
		if err != nil {
			return nil, err
		}
		entry.Name = path.Base(name)
		if entry.Type == "dir" {
			return &openDir{fsys: w, path: name, info: fileInfo{entry}}, nil
		}
		if !first.OK {
			return nil, first.Err()
		}
		file, err := w.client.newFile(w.ctx, name, first)
		if err != nil {
			return nil, err
		}
		entry.Size = file.Size()
		return openFile{file, fileInfo{entry}}, nil
	})
}

func (w workspaceFS) ReadFile(name string) ([]byte, error) {
	return onPath("read", name, func() ([]byte, error) { return w.client.ReadFile(w.ctx, name) })
}

func (w workspaceFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return onPath("readdir", name, func() ([]fs.DirEntry, error) {
		entries, err := w.client.ReadDir(w.ctx, name)
		list := make([]fs.DirEntry, len(entries))
		for i, entry := range entries {
			list[i] = fs.FileInfoToDirEntry(fileInfo{entry})
		}
		slices.SortFunc(list, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		return list, err
	})
}

func (w workspaceFS) Stat(name string) (fs.FileInfo, error)  { return w.stat("stat", name, false) }
func (w workspaceFS) Lstat(name string) (fs.FileInfo, error) { return w.stat("lstat", name, true) }

func (w workspaceFS) stat(op, name string, noFollow bool) (fs.FileInfo, error) {
	return onPath(op, name, func() (fs.FileInfo, error) {
		req := &protocol.Request{Type: protocol.OpStat, Path: name, NoFollow: noFollow}
		entry, err := entryOf(w.client.Do(w.ctx, req))
		entry.Name = path.Base(name)
		return fileInfo{entry}, err
	})
}

func (w workspaceFS) ReadLink(name string) (string, error) {
	info, err := w.stat("readlink", name, true)
	if err != nil {
		return "", err
	}
	if info.Mode().Type() != fs.ModeSymlink {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return info.(fileInfo).entry.Target, nil
}

type fileInfo struct{ entry protocol.Entry }

var fileTypes = map[string]fs.FileMode{"dir": fs.ModeDir, "symlink": fs.ModeSymlink, "other": fs.ModeIrregular}

func (i fileInfo) Name() string { return i.entry.Name }
func (i fileInfo) Size() int64  { return i.entry.Size }
func (i fileInfo) Mode() fs.FileMode {
	return fs.FileMode(i.entry.Mode).Perm() | fileTypes[i.entry.Type]
}
func (i fileInfo) ModTime() time.Time { return i.entry.ModTime }
func (i fileInfo) IsDir() bool        { return i.Mode().IsDir() }
func (i fileInfo) Sys() any           { return i.entry }

type openFile struct {
	*File
	info fileInfo
}

func (f openFile) Stat() (fs.FileInfo, error) { return f.info, nil }

type openDir struct {
	fsys   workspaceFS
	path   string
	info   fileInfo
	unread []fs.DirEntry // nil until the first ReadDir
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *openDir) Close() error               { return nil }

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.path, Err: protocol.IsDirectory}
}

func (d *openDir) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if d.unread == nil {
		d.unread, err = d.fsys.ReadDir(d.path)
		if err != nil {
			return nil, err
		}
	}
	if n > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.unread) {
		n = len(d.unread)
	}
	entries, d.unread = d.unread[:n:n], d.unread[n:]
	return entries, nil
}
