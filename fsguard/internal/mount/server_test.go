//go:build linux

package mount

import (
	"encoding/binary"
	"io"
	"log"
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

const opRead, opStatFs, opInit = 15, 17, 26

// fakeKernel is the other end of a server's device.
type fakeKernel struct {
	*testing.T
	device *os.File
}

// serve starts a server and greets it. When the test ends so does the mount, and the workers must follow.
func serve(t *testing.T, files fuse.RawFileSystem, options *fuse.MountOptions, panicked func(any)) fakeKernel {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	k := fakeKernel{t, os.NewFile(uintptr(ends[1]), "kernel")}
	if err := k.device.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	s := &server{device: ends[0], protocol: fuse.NewProtocolServer(files, options), panicked: panicked}
	k.send(fuse.InitIn{InHeader: fuse.InHeader{Opcode: opInit}, Major: 7, Minor: 31})
	if err := s.start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		k.device.Close()
		select {
		case <-s.done:
			unix.Close(ends[0])
		case <-time.After(30 * time.Second):
			t.Error("workers outlive the mount")
		}
	})
	k.expect(fuse.OK)
	return k
}

func (k fakeKernel) send(request any) {
	k.Helper()
	if err := binary.Write(k.device, binary.NativeEndian, request); err != nil {
		k.Fatal(err)
	}
}

// expect reads an answer, and returns the number of its request.
func (k fakeKernel) expect(status fuse.Status) uint64 {
	k.Helper()
	var header fuse.OutHeader
	if err := binary.Read(k.device, binary.NativeEndian, &header); err != nil || header.Status != -int32(status) {
		k.Fatalf("got %+v, %v; want %v", header, err, status)
	}
	return header.Unique
}

func TestRequestsDoNotWaitBehindOnesThatBlock(t *testing.T) {
	const blocked = 20
	files := &meeting{RawFileSystem: fuse.NewDefaultRawFileSystem()}
	files.arrivals.Add(blocked)
	k := serve(t, files, &fuse.MountOptions{}, nil)
	for i := range blocked {
		k.send(fuse.InHeader{Opcode: opStatFs, Unique: uint64(i + 1)})
	}
	answered := map[uint64]bool{}
	for len(answered) < blocked {
		answered[k.expect(fuse.OK)] = true
	}
}

type panicky struct{ fuse.RawFileSystem }

func (panicky) StatFs(cancel, *fuse.InHeader, *fuse.StatfsOut) fuse.Status { panic("a bug") }

func TestARequestThatCannotBeHandledIsStillAnswered(t *testing.T) {
	panics := make(chan any, 1)
	unguarded := &fuse.MountOptions{
		Logger:       log.New(io.Discard, "", 0),
		PanicHandler: func(value any) fuse.Status { panic(value) },
	}
	k := serve(t, panicky{fuse.NewDefaultRawFileSystem()}, unguarded, func(value any) { panics <- value })
	for unique, request := range map[uint64]any{
		1: fuse.ReadIn{InHeader: fuse.InHeader{Opcode: opRead, Unique: 1}, Size: 2 * maxTransfer},
		2: fuse.InHeader{Opcode: opStatFs, Unique: 2},
	} {
		k.send(request)
		if got := k.expect(fuse.EIO); got != unique {
			t.Errorf("request %d got the answer for %d", unique, got)
		}
	}
	if len(panics) != 1 {
		t.Error("the panic was not reported")
	}
}
