//go:build linux

package files

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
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

func (u *uploads) path(c *family.Call) string {
	return filepath.Join(u.dir, hashOf([]byte(c.Scope+"\x00"+c.Upload)))
}

// sweepLocked drops the uploads that have been unused for so long, and measures the rest.
func (u *uploads) sweepLocked(unused time.Duration) (count int, size int64) {
	entries, _ := os.ReadDir(u.dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue
		}
		if time.Since(info.ModTime()) > unused {
			if err := u.removeLocked(filepath.Join(u.dir, entry.Name())); err == nil {
				continue
			}
		}
		count++
		size += info.Size()
	}
	return count, size
}

func (u *uploads) openLocked(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	count, _ := u.sweepLocked(uploadLife)
	if count >= maxUploads {
		count, _ = u.sweepLocked(uploadStale)
	}
	if count >= maxUploads {
		return nil, protocol.Errorf(protocol.Busy, "%d uploads are unfinished; finish or abandon one first", count)
	}
	if err := os.MkdirAll(u.dir, 0o700); err != nil {
		return nil, err
	}
	delete(u.digests, path)
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
}

func (f *Family) upload(ctx context.Context, c *family.Call) error {
	f.uploads.mu.Lock()
	defer f.uploads.mu.Unlock()
	path := f.uploads.path(c)
	if c.EOF {
		return f.uploads.removeLocked(path)
	}
	file, err := f.uploads.openLocked(path)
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
		return protocol.Errorf(protocol.BadRequest,
			"offset %d is more than %d bytes past what has arrived; send the earlier parts first",
			c.Offset, maxUploadGap)
	}
	if limit := f.config.MaxUploaded; limit > 0 && growth > 0 {
		_, staged := f.uploads.sweepLocked(uploadLife)
		if staged+growth > limit {
			return protocol.Errorf(protocol.NoSpace,
				"the upload is larger than the owner's limit of %d bytes for uncommitted changes", limit)
		}
	}
	return f.uploads.digestLocked(path).write(ctx, file, c.Content, c.Offset)
}

// checked calls use with the upload that an fs.write names, if it has the given
// size and checksum. No part is written meanwhile.
func (u *uploads) checked(ctx context.Context, c *family.Call, use func(*os.File) error) error {
	if c.CRC32 == nil {
		return protocol.Errorf(protocol.BadRequest,
			`fs.write with "upload" needs the field "crc32", which shows that every part arrived`)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	file, err := os.Open(u.path(c))
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.BadRequest,
			"there is no upload %q; send its parts with fs.upload first", c.Upload)
	} else if err != nil {
		return err
	}
	defer file.Close()
	g := u.digestLocked(file.Name())
	if err := g.catchUp(ctx, file, c.Size); err != nil {
		return err
	}
	if g.size != c.Size || g.Sum32() != *c.CRC32 {
		return protocol.Errorf(protocol.Conflict,
			"the upload does not have the given size and crc32, so nothing was written; send its parts again")
	}
	return use(file)
}

func (f *Family) installUpload(ctx context.Context, c *family.Call, name string, how fsguard.WriteOptions) error {
	// The file is about to become the owner's. It first gets a name that no request
	// can give, so that a late fs.upload cannot write to it.
	taken := filepath.Join(f.uploads.dir, family.NewHandle("taken"))
	defer os.Remove(taken)
	err := f.uploads.checked(ctx, c, func(file *os.File) error {
		start, err := startOf(file, int64(len(c.Shown)))
		if err != nil {
			return err
		}
		if start != c.Shown {
			return protocol.Errorf(protocol.Conflict,
				"the upload changed after the owner had seen it, so nothing was written")
		}
		delete(f.uploads.digests, file.Name())
		if err := os.Rename(file.Name(), taken); err != nil {
			return err
		}
		return os.Truncate(taken, c.Size)
	})
	if err != nil {
		return err
	}
	return c.Record(f.workspace.Adopt(c.Label(), name, taken, how))
}

func startOf(file *os.File, size int64) (string, error) {
	start, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	return string(start), err
}
