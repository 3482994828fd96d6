//go:build linux

package helper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxFDs bounds the descriptors that come with one message.
const maxFDs = 8

// SocketPair returns a connection, and its other end for a child process to inherit.
func SocketPair() (*net.UnixConn, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, err := connOf(pair[0])
	if err != nil {
		CloseAll(pair[1])
		return nil, nil, err
	}
	return ours, os.NewFile(uintptr(pair[1]), "socket"), nil
}

// ReceiveDevice reads one byte that carries one descriptor, which is how both the
// mounter and fusermount3 hand over /dev/fuse.
func ReceiveDevice(conn *net.UnixConn) (int, error) {
	_, fds, err := readWithDescriptors(conn, make([]byte, 1))
	if err != nil {
		return -1, err
	}
	if len(fds) != 1 {
		CloseAll(fds...)
		return -1, fmt.Errorf("%d descriptors came in place of one", len(fds))
	}
	return fds[0], nil
}

// readWithDescriptors reads once. The caller owns the descriptors.
func readWithDescriptors(conn *net.UnixConn, data []byte) (n int, fds []int, err error) {
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	n, controlLen, flags, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return 0, nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen]) // the kernel wrote them
	for _, message := range messages {
		rights, _ := unix.ParseUnixRights(&message) // other kinds carry none
		fds = append(fds, rights...)
	}
	if flags&unix.MSG_CTRUNC != 0 {
		CloseAll(fds...)
		return 0, nil, errors.New("descriptors were lost: too many open files")
	}
	return n, fds, nil
}

// CloseAll closes descriptors.
func CloseAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// connOf turns the descriptor of a Unix socket, which it closes, into a connection.
func connOf(fd int) (*net.UnixConn, error) {
	return adopt[*net.UnixConn](fd, net.FileConn)
}

// adopt gives a socket to package net and checks its type. It closes fd.
func adopt[T any, S io.Closer](fd int, open func(*os.File) (S, error)) (typed T, err error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	socket, err := open(file)
	if err != nil {
		return typed, err
	}
	typed, ok := any(socket).(T)
	if !ok {
		socket.Close()
		return typed, fmt.Errorf("got a %T for a %T", socket, typed)
	}
	return typed, nil
}

// detach returns a descriptor for a file or socket, and closes the original.
func detach(original interface {
	syscall.Conn
	io.Closer
}) (fd int, err error) {
	defer original.Close()
	raw, err := original.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(old uintptr) {
		fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0)
	})
	return fd, errors.Join(controlErr, err)
}
