package phoenix

import (
	"net"
	"syscall"
	"unsafe"
)

// directIO returns functions that read and write conn's socket, or nil if it has
// none. Read waits for data, and write gives the kernel what it takes at once. A
// failure counts as no bytes, so the ordinary call that follows reports it.
func directIO(conn net.Conn) (read, write func([]byte) int) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil, nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, nil
	}
	through := func(use func(func(uintptr) bool) error, call uintptr) func([]byte) int {
		return func(p []byte) (n int) {
			_ = use(func(fd uintptr) bool {
				// The socket never blocks. Telling the scheduler that it might would wake
				// its monitor thread, which costs an idle process more than the call itself.
				data := unsafe.Pointer(unsafe.SliceData(p))
				done, _, errno := syscall.RawSyscall(call, fd, uintptr(data), uintptr(len(p)))
				if errno == 0 {
					n = int(done)
				}
				return errno != syscall.EAGAIN || call == syscall.SYS_WRITE
			})
			return n
		}
	}
	return through(raw.Read, syscall.SYS_READ), through(raw.Write, syscall.SYS_WRITE)
}
