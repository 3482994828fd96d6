//go:build linux

package egress

import (
	"context"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxAskers bounds the processes that are watched. A name that one more looks up keeps its ports.
	maxAskers = 256
	// acceptWait bounds the wait for connections that a process made just before it ended.
	acceptWait = time.Second
)

// A stand-in's listener keeps the sandbox's own servers from having that port on every address. So
// the ports that commands could bind are given back once every process that looked up the name has ended.

// noteAskerLocked has s keep its ports while the process at a UDP port lives, or for good if that is not known.
func (r *resolver) noteAskerLocked(s *standIn, udpPort int) {
	pid, pidfd, err := r.inside.Asker(udpPort)
	if err != nil {
		s.kept = true
		return
	}
	_ = unix.SetNonblock(pidfd, true) // the wait below then fails
	process := os.NewFile(uintptr(pidfd), "pidfd")
	s.kept = s.kept || r.askers == maxAskers
	if s.askers[pid] || s.kept {
		process.Close()
		return
	}
	s.askers[pid] = true
	r.askers++
	watching, stop := context.WithCancel(r.attached)
	wait := func() {
		defer stop()
		raw, err := process.SyscallConn()
		if err == nil {
			err = raw.Read(isReadable)
		}
		r.forgetAsker(s, pid, err == nil)
	}
	go r.proxy.whileAttached(watching, wait, func() { process.Close() })
}

func (r *resolver) forgetAsker(s *standIn, pid int, ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(s.askers, pid)
	r.askers--
	s.kept = s.kept || !ended
	if s.kept || len(s.askers) > 0 {
		return
	}
	for port, listener := range s.listeners {
		if port >= r.lowestPort {
			awaitAccepts(listener)
			listener.Close()
			delete(s.listeners, port)
		}
	}
}

// awaitAccepts returns once no connection waits on listener, since closing it would lose what they sent.
func awaitAccepts(listener net.Listener) {
	raw, err := listener.(syscall.Conn).SyscallConn()
	deadline := time.Now().Add(acceptWait)
	for err == nil && time.Now().Before(deadline) {
		waiting := false
		err = raw.Control(func(fd uintptr) { waiting = isReadable(fd) })
		if !waiting {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func isReadable(fd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if err != unix.EINTR {
			return ready > 0
		}
	}
}

// reopen gives a host its ports for good, after a process used an address that another had looked up. It
// reports whether that may cure a refusal at port, which is 0 if it is not known.
func (r *resolver) reopen(host string, port uint16) bool {
	if port != 0 && !slices.Contains(r.proxy.directPorts(host), port) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.hosts {
		if s.host == host {
			opened := r.listenLocked(s)
			s.kept = s.kept || opened
			return opened
		}
	}
	return false
}
