//go:build linux

package bwrap

import (
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// refusedCalls are the system calls that bubblewrap's sandbox lacks, by their numbers
// for this machine and for the 32-bit programs that it may also run. No namespace
// separates keyrings, so the first three would reach the owner's keys. The rest are
// large parts of the kernel that programs can do without.
var refusedCalls = []struct{ native, i386, arm uint32 }{
	{unix.SYS_ADD_KEY, 286, 309},
	{unix.SYS_REQUEST_KEY, 287, 310},
	{unix.SYS_KEYCTL, 288, 311},
	{unix.SYS_BPF, 357, 386},
	{unix.SYS_PERF_EVENT_OPEN, 336, 364},
	{unix.SYS_USERFAULTFD, 374, 388},
	{unix.SYS_IO_URING_SETUP, 425, 425},
}

// callFilter answers refusedCalls with ENOSYS, on which programs fall back. It reads
// no arguments, so the kernel decides each call's fate once and not at every use.
func callFilter() []bpf.Instruction {
	const numberOffset, archOffset, x32Bit = 0, 4, 1 << 30
	var native, i386, arm []uint32
	for _, call := range refusedCalls {
		native = append(native, call.native)
		i386 = append(i386, call.i386)
		arm = append(arm, call.arm)
	}
	refuse := func(numbers []uint32) []bpf.Instruction {
		block := []bpf.Instruction{
			bpf.LoadAbsolute{Off: numberOffset, Size: 4},
			bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: ^uint32(x32Bit)},
		}
		for i, number := range numbers {
			block = append(block, bpf.JumpIf{Cond: bpf.JumpEqual, Val: number, SkipTrue: uint8(len(numbers) - i)})
		}
		return append(block,
			bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
			bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)})
	}
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: archOffset, Size: 4}}
	for arch, numbers := range map[uint32][]uint32{unix.AUDIT_ARCH_I386: i386, unix.AUDIT_ARCH_ARM: arm} {
		block := refuse(numbers)
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipFalse: uint8(len(block))})
		program = append(program, block...)
	}
	return append(program, refuse(native)...)
}

// filterCalls applies callFilter to this thread and all that it becomes or starts.
func filterCalls() error {
	raw, err := bpf.Assemble(callFilter())
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		filter[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Without the flag, kernels before 5.16 slow filtered processes against speculation.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
