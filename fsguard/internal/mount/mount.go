//go:build linux

package mount

import (
	"fmt"
	"io"
	"log"
	"os"
	"strconv"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Serve answers the FUSE mount behind device, which it closes even if it fails.
// Wait returns once the mount is gone. A panic in a request stops t, and nothing else.
func Serve(t *tree.Tree, device int) (wait func(), err error) {
	cache, err := nodes.Attach(t)
	if err != nil {
		unix.Close(device)
		return nil, err
	}
	adapter := &adapter{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		tree:          t,
		cache:         cache,
		owner:         fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
	}
	server, err := fuse.NewServer(withEchoes(adapter, cache), "/dev/fd/"+strconv.Itoa(device), &fuse.MountOptions{
		Name:                     "towline",
		MaxWrite:                 1 << 20,
		MaxBackground:            64,
		DisableXAttrs:            true,
		DisableSplice:            true,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		Logger:                   log.New(io.Discard, "", 0),
		PanicHandler: func(value any) fuse.Status {
			t.Panicked(value)
			return fuse.EIO
		},
	})
	if err != nil {
		cache.Detach()
		return nil, fmt.Errorf("serving the workspace's mount: %w", err)
	}
	cache.Connect(kernel{server})
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer t.Recover()
		defer cache.Detach()
		server.Serve()
	}()
	return func() { <-done }, nil
}

// kernel sends invalidations. Their failures only mean that there was nothing to forget.
type kernel struct{ server *fuse.Server }

func (k kernel) InvalidateName(dir uint64, name string) { k.server.EntryNotify(dir, name) }

func (k kernel) InvalidateNode(id uint64, content bool) bool {
	offset := int64(-1)
	if content {
		offset = 0
	}
	return k.server.InodeNotify(id, offset, 0) != fuse.ENOENT
}
