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

	"github.com/towline-dev/towline/fsguard/internal/overlay"
)

// Serve answers the FUSE mount behind device, which it closes even if it fails.
// Wait returns once the mount is gone.
func Serve(tree *overlay.Tree, device int) (wait func(), err error) {
	nodes, err := tree.Attach()
	if err != nil {
		unix.Close(device)
		return nil, err
	}
	adapter := &adapter{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		nodes:         nodes,
		owner:         fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
	}
	server, err := fuse.NewServer(adapter, "/dev/fd/"+strconv.Itoa(device), &fuse.MountOptions{
		Name:                     "towline",
		MaxWrite:                 1 << 20,
		MaxBackground:            64,
		DisableXAttrs:            true,
		DisableSplice:            true,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		Logger:                   log.New(io.Discard, "", 0),
		PanicHandler:             func(cause any) fuse.Status { panic(cause) }, // it may hold a lock
	})
	if err != nil {
		nodes.Detach()
		return nil, fmt.Errorf("serving the workspace's mount: %w", err)
	}
	nodes.Connect(kernel{server})
	done := make(chan struct{})
	go func() {
		defer close(done)
		server.Serve()
		nodes.Detach()
	}()
	return func() { <-done }, nil
}

// kernel sends notifications. Their failures only mean that there was nothing to forget.
type kernel struct{ server *fuse.Server }

func (k kernel) DropName(dir uint64, name string) { k.server.EntryNotify(dir, name) }

func (k kernel) DropNode(id uint64, content bool) bool {
	offset := int64(-1)
	if content {
		offset = 0
	}
	return k.server.InodeNotify(id, offset, 0) != fuse.ENOENT
}
