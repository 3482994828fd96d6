//go:build linux

package mount

import (
	"fmt"
	"io"
	"log"
	"os"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// Serve answers the FUSE mount behind device, which it closes even if it fails.
// Wait returns once the mount is gone. A panic in a request stops t, and nothing else.
func Serve(t *tree.Tree, device int) (wait func(), err error) {
	unix.CloseOnExec(device)
	cache, err := nodes.Attach(t)
	if err != nil {
		unix.Close(device)
		return nil, err
	}
	if t.Authorship != nil {
		t.Authorship.Mounted()
	}
	adapter := &adapter{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		tree:          t,
		cache:         cache,
		owner:         fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
	}
	s := &server{device: device, panicked: t.Panicked}
	s.protocol = fuse.NewProtocolServer(withEchoes(adapter, cache), &fuse.MountOptions{
		MaxWrite:                 maxTransfer,
		MaxBackground:            64,
		DisableXAttrs:            true,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		Logger:                   log.New(io.Discard, "", 0),
		PanicHandler: func(value any) fuse.Status {
			t.Panicked(value)
			return fuse.EIO
		},
	})
	cache.Connect(kernel{s})
	if err := s.start(); err != nil {
		cache.Detach()
		unix.Close(device)
		return nil, fmt.Errorf("serving the workspace's mount: %w", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer unix.Close(device) // only now that the cache sends nothing more
		defer t.Recover()
		defer cache.Detach()
		<-s.done
	}()
	return func() { <-done }, nil
}
