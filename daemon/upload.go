//go:build linux

package daemon

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
)

const (
	maxUploads = 64
	uploadLife = 24 * time.Hour
	// uploadStale is how long an unused upload keeps its place when they run out.
	uploadStale = 10 * time.Minute
	// maxUploadGap stops one part from making a sparse file that takes hours to check.
	maxUploadGap = 1 << 30
)

// uploads are large files on their way in. They stay out of the workspace until
// they are whole, and on disk so that they survive a restart.
type uploads struct {
	dir string

	// mu also keeps parts out of a file that is being checked or taken.
	mu      sync.Mutex
	digests map[string]*digest // by path
}

func (u *uploads) digestLocked(path string) *digest {
	if u.digests == nil {
		u.digests = map[string]*digest{}
	}
	if u.digests[path] == nil {
		u.digests[path] = &digest{Hash32: crc32.NewIEEE(), early: map[int64]int64{}}
	}
	return u.digests[path]
}

func (u *uploads) removeLocked(path string) error {
	delete(u.digests, path)
	return os.RemoveAll(path)
}

func (u *uploads) path(c *call) string {
	return filepath.Join(u.dir, hashOf([]byte(c.Scope+"\x00"+c.Upload)))
}

// sweepLocked drops the uploads that have been unused for so long, and measures the rest.
func (u *uploads) sweepLocked(unused time.Duration) (count int, size int64) {
	entries, _ := os.ReadDir(u.dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || (time.Since(info.ModTime()) > unused && u.removeLocked(filepath.Join(u.dir, entry.Name())) == nil) {
			continue
		}
		count, size = count+1, size+info.Size()
	}
	return count, size
}

func (u *uploads) openLocked(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if count, _ := u.sweepLocked(uploadLife); count >= maxUploads {
		if count, _ = u.sweepLocked(uploadStale); count >= maxUploads {
			return nil, protocol.Errorf(protocol.Busy, "%d uploads are unfinished; finish or abandon one first", count)
		}
	}
	if err := os.MkdirAll(u.dir, 0o700); err != nil {
		return nil, err
	}
	delete(u.digests, path)
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
}

func (d *Daemon) upload(ctx context.Context, c *call) error {
	d.uploads.mu.Lock()
	defer d.uploads.mu.Unlock()
	path := d.uploads.path(c)
	if c.EOF {
		return d.uploads.removeLocked(path)
	}
	file, err := d.uploads.openLocked(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	growth := c.Offset + int64(len(c.Content)) - info.Size()
	if growth > maxUploadGap {
		return protocol.Errorf(protocol.BadRequest, "offset %d is more than %d bytes past what has arrived; send the earlier parts first", c.Offset, maxUploadGap)
	}
	if limit := d.config.MaxDelta; limit > 0 && growth > 0 {
		if _, staged := d.uploads.sweepLocked(uploadLife); staged+growth > limit {
			return protocol.Errorf(protocol.NoSpace, "the upload is larger than the owner's limit of %d bytes for uncommitted changes", limit)
		}
	}
	return d.uploads.digestLocked(path).write(ctx, file, c.Content, c.Offset)
}

// checked calls use with the upload that an fs.write names, if it has the given
// size and checksum. No part is written meanwhile.
func (u *uploads) checked(ctx context.Context, c *call, use func(*os.File) error) error {
	if c.CRC32 == nil {
		return protocol.Errorf(protocol.BadRequest, `fs.write with "upload" needs the field "crc32", which shows that every part arrived`)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	file, err := os.Open(u.path(c))
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.BadRequest, "there is no upload %q; send its parts with fs.upload first", c.Upload)
	} else if err != nil {
		return err
	}
	defer file.Close()
	g := u.digestLocked(file.Name())
	if err := g.catchUp(ctx, file, c.Size); err != nil {
		return err
	}
	if g.size != c.Size || g.Sum32() != *c.CRC32 {
		return protocol.Errorf(protocol.Conflict, "the upload does not have the given size and crc32, so nothing was written; send its parts again")
	}
	return use(file)
}

func (d *Daemon) installUpload(ctx context.Context, c *call, name string, options fsguard.WriteOptions) error {
	// Under a name that no request can give, no later part reaches the folder's inode.
	taken := filepath.Join(d.uploads.dir, newHandle("taken"))
	defer os.Remove(taken)
	if err := d.uploads.checked(ctx, c, func(file *os.File) error {
		if start, err := startOf(file, int64(len(c.shown))); err != nil || start != c.shown {
			return cmp.Or(err, error(protocol.Errorf(protocol.Conflict, "the upload changed after the owner had seen it, so nothing was written")))
		}
		delete(d.uploads.digests, file.Name())
		return cmp.Or(os.Rename(file.Name(), taken), os.Truncate(taken, c.Size))
	}); err != nil {
		return err
	}
	return c.record(d.workspace.Adopt(c.label(), name, taken, options))
}

func startOf(file *os.File, size int64) (string, error) {
	start, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	return string(start), err
}
