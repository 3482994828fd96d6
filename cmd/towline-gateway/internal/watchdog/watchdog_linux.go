// Package watchdog has the kernel kill this process at a deadline. Unlike a timer of the
// process's own, that works while the process is stopped or starved. It names no process id,
// so it can end no other. Sandboxes end by themselves when their gateway does.
package watchdog

import (
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Timer is safe for concurrent use.
type Timer struct {
	mu sync.Mutex
	id int32
	// stopped keeps the id from being used once the kernel may have given it to another timer.
	stopped bool
}

// sigevent is the kernel's, of 64 bytes. With the other fields zero, the signal goes to the timer's own process.
type sigevent struct {
	_      uintptr
	signal int32
	_      [60 - unsafe.Sizeof(uintptr(0))]byte
}

// New returns a Timer that has no deadline yet. Its clock runs on while the machine is suspended.
func New() (*Timer, error) {
	t, event := &Timer{}, sigevent{signal: int32(unix.SIGKILL)}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME,
		uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&t.id)))
	if errno != 0 {
		return nil, os.NewSyscallError("timer_create", errno)
	}
	return t, nil
}

// Set replaces the deadline. It does nothing after Stop.
func (t *Timer) Set(deadline time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped {
		return nil
	}
	// Zero would mean never.
	left := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, int64(time.Until(deadline))))}
	_, _, errno := unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(t.id), 0, uintptr(unsafe.Pointer(&left)), 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("timer_settime", errno)
	}
	return nil
}

// Stop spares the process.
func (t *Timer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.stopped = true
		_, _, _ = unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(t.id), 0, 0) // it fails only for an unknown id
	}
}
