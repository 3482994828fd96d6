//go:build linux

package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
	dir      string
	creating sync.Mutex
}

func (u *uploads) path(c *call) string {
	return filepath.Join(u.dir, hashOf([]byte(c.Scope+"\x00"+c.Upload)))
}

// sweep drops the uploads that have been unused for so long, and measures the rest.
func (u *uploads) sweep(unused time.Duration) (count int, size int64) {
	entries, _ := os.ReadDir(u.dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || (time.Since(info.ModTime()) > unused && os.Remove(filepath.Join(u.dir, entry.Name())) == nil) {
			continue
		}
		count, size = count+1, size+info.Size()
	}
	return count, size
}

func (u *uploads) open(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	u.creating.Lock()
	defer u.creating.Unlock()
	if count, _ := u.sweep(uploadLife); count >= maxUploads {
		if count, _ = u.sweep(uploadStale); count >= maxUploads {
			return nil, protocol.Errorf(protocol.Busy, "%d uploads are unfinished; finish or abandon one first", count)
		}
	}
	if err := os.MkdirAll(u.dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
}

func (d *Daemon) upload(_ context.Context, c *call) error {
	path := d.uploads.path(c)
	if c.EOF {
		return os.RemoveAll(path)
	}
	file, err := d.uploads.open(path)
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
		if _, staged := d.uploads.sweep(uploadLife); staged+growth > limit {
			return protocol.Errorf(protocol.NoSpace, "the upload is larger than the owner's limit of %d bytes for uncommitted changes", limit)
		}
	}
	_, err = file.WriteAt(c.Content, c.Offset)
	return err
}

func (d *Daemon) installUpload(ctx context.Context, c *call, name string, options fsguard.WriteOptions) error {
	if c.SHA256 == "" {
		return protocol.Errorf(protocol.BadRequest, `fs.write with "upload" needs the field "sha256", which shows that every part arrived`)
	}
	path := d.uploads.path(c)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.BadRequest, "there is no upload %q; send its parts with fs.upload first", c.Upload)
	} else if err != nil {
		return err
	}
	defer file.Close()
	content := &checkedReader{ctx: ctx, source: io.LimitReader(file, c.Size), hash: sha256.New(), want: c.SHA256}
	if err := c.record(d.workspace.Write(c.label(), name, content, options)); err != nil {
		return err
	}
	c.result.SHA256 = strings.ToLower(c.SHA256)
	os.Remove(path)
	return nil
}

// checkedReader fails at its end unless what it read has the wanted hash.
type checkedReader struct {
	ctx    context.Context
	source io.Reader
	hash   hash.Hash
	want   string
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.source.Read(p)
	r.hash.Write(p[:n])
	if err == io.EOF && !strings.EqualFold(hex.EncodeToString(r.hash.Sum(nil)), r.want) {
		err = protocol.Errorf(protocol.Conflict, "the upload does not have the given size and sha256, so nothing was written; send its parts again")
	}
	return n, err
}
