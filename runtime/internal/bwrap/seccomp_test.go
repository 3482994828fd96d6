//go:build linux

package bwrap

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The suite tries the filter in the kernel. This covers the architectures that it cannot run.
func TestCallFilterKnowsEachArchitecture(t *testing.T) {
	vm, err := bpf.NewVM(callFilter())
	if err != nil {
		t.Fatal(err)
	}
	const native = 0 // whatever is not one of the others
	for _, c := range []struct {
		arch, number uint32
		allowed      bool
	}{
		{native, unix.SYS_ADD_KEY, false},
		{native, unix.SYS_IO_URING_SETUP, false},
		{native, unix.SYS_KEYCTL | 1<<30, false},
		{native, unix.SYS_ACCEPT4, true}, // on x86-64, keyctl's number on i386
		{unix.AUDIT_ARCH_I386, 288, false},
		{unix.AUDIT_ARCH_I386, 311, true},
		{unix.AUDIT_ARCH_ARM, 311, false},
		{unix.AUDIT_ARCH_ARM, 288, true},
	} {
		// Unlike the kernel, this machine loads words as big-endian.
		verdict, err := vm.Run(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, c.number), c.arch))
		if err != nil || (verdict == unix.SECCOMP_RET_ALLOW) != c.allowed {
			t.Errorf("%+v: got %#x, %v", c, verdict, err)
		}
	}
}
