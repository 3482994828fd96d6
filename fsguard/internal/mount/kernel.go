//go:build linux

package mount

import (
	"encoding/binary"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// kernel is what the cache needs of a FUSE device: it sends invalidations, and has another worker
// take over from one that is about to wait. A failed invalidation only means that there was nothing to forget.
type kernel struct{ *server }

func (k kernel) Stalling() { k.relieve() }

func (k kernel) InvalidateName(dir uint64, name string) {
	body := binary.NativeEndian.AppendUint64(make([]byte, 0, 64), dir)
	body = binary.NativeEndian.AppendUint32(body, uint32(len(name)))
	body = binary.NativeEndian.AppendUint32(body, 0) // no flags
	_ = k.notify(fuse.NOTIFY_INVAL_ENTRY, append(append(body, name...), 0))
}

func (k kernel) InvalidateNode(id uint64, content bool) bool {
	offset := int64(-1)
	if content {
		offset = 0
	}
	body := binary.NativeEndian.AppendUint64(make([]byte, 0, 24), id)
	body = binary.NativeEndian.AppendUint64(body, uint64(offset))
	body = binary.NativeEndian.AppendUint64(body, 0) // to the end
	return k.notify(fuse.NOTIFY_INVAL_INODE, body) != unix.ENOENT
}

// notify sends what the kernel takes for an answer to no request, with the kind in place of the error.
func (k kernel) notify(kind fuse.Status, body []byte) error {
	var header [16]byte
	binary.NativeEndian.PutUint32(header[0:], uint32(len(header)+len(body)))
	binary.NativeEndian.PutUint32(header[4:], uint32(-kind)) // go-fuse negates them, as it does errors
	_, err := unix.Writev(k.device, [][]byte{header[:], body})
	return err
}
