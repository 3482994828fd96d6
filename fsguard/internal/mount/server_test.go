//go:build linux

package mount

import (
	"encoding/binary"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// meeting answers no STATFS until a number of them are being answered at once.
type meeting struct {
	fuse.RawFileSystem
	arrivals sync.WaitGroup
}

func (m *meeting) StatFs(cancel, *fuse.InHeader, *fuse.StatfsOut) fuse.Status {
	m.arrivals.Done()
	m.arrivals.Wait()
	return fuse.OK
}

func TestRequestsDoNotWaitBehindOnesThatBlock(t *testing.T) {
	const opStatFs, opInit, blocked = 17, 26, 20
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(ends[0])
	kernel := os.NewFile(uintptr(ends[1]), "kernel")
	defer kernel.Close()
	if err := kernel.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	send := func(request any) {
		if err := binary.Write(kernel, binary.NativeEndian, request); err != nil {
			t.Fatal(err)
		}
	}

	files := &meeting{RawFileSystem: fuse.NewDefaultRawFileSystem()}
	files.arrivals.Add(blocked)
	s := &server{device: ends[0], protocol: fuse.NewProtocolServer(files, &fuse.MountOptions{})}
	send(fuse.InitIn{InHeader: fuse.InHeader{Opcode: opInit}, Major: 7, Minor: 31})
	if err := s.start(); err != nil {
		t.Fatal(err)
	}
	for i := range blocked {
		send(fuse.InHeader{Opcode: opStatFs, Unique: uint64(i + 1)})
	}

	answered := map[uint64]bool{}
	for len(answered) < 1+blocked {
		var header fuse.OutHeader
		if err := binary.Read(kernel, binary.NativeEndian, &header); err != nil || header.Status != 0 {
			t.Fatalf("after %d answers: %+v, %v", len(answered), header, err)
		}
		answered[header.Unique] = true
	}
	kernel.Close()
	select {
	case <-s.done:
	case <-time.After(time.Minute):
		t.Fatal("workers outlive the mount")
	}
}
