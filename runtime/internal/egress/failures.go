//go:build linux

package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The kernel counts a failure at once, and reports its socket a moment after that is closed. On a busy
	// machine that can take seconds, and a late report would be blamed on the next command.
	reportWait = 3 * time.Second
	// shortReportWait applies once a report has failed to come, as where a program keeps such sockets open.
	shortReportWait = 100 * time.Millisecond
	reportPause     = 5 * time.Millisecond
	// maxTable bounds what is read of a table in /proc/net.
	maxTable = 4 << 20
)

// failures learns from the kernel of the connections that lead nowhere, which never reach the
// proxy. It needs no privilege, and does not depend on what a program prints.
type failures struct {
	proxy   *Proxy
	names   *resolver
	procNet *os.File
	// reported counts the refused connections whose sockets the kernel has described.
	reported atomic.Uint64
	// dependable means that reports are being read, and that none has failed to come.
	dependable atomic.Bool

	// mu guards the kernel's counters as they were last read.
	mu                sync.Mutex
	refused, unrouted uint64
}

func (p *Proxy) watchFailures(ctx context.Context, names *resolver) error {
	fd, err := names.inside.ProcNet()
	if err != nil {
		return err
	}
	f := &failures{proxy: p, names: names, procNet: os.NewFile(uintptr(fd), "/proc/net")}
	p.mu.Lock()
	p.failures = f
	p.mu.Unlock()
	ended := make(chan struct{})
	p.whileAttached(ctx, func() { <-ended }, sync.OnceFunc(func() {
		f.procNet.Close()
		close(ended)
	}))

	// These groups of sock_diag(7) describe each TCP socket as it is destroyed.
	const tcp4, tcp6 = 1 << 0, 1 << 2
	reports, err := bindInside(names.inside, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_SOCK_DIAG,
		&unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: tcp4 | tcp6})
	if err != nil {
		return err
	}
	f.dependable.Store(true)
	p.whileAttached(ctx, func() { f.read(reports) }, func() { reports.Close() })
	return nil
}

func (f *failures) read(reports *os.File) {
	defer f.dependable.Store(false)
	buffer := make([]byte, os.Getpagesize())
	for {
		n, err := reports.Read(buffer)
		if errors.Is(err, unix.ENOBUFS) {
			f.dependable.Store(false) // some were dropped in a flood
			continue
		}
		if err != nil {
			return
		}
		messages, _ := syscall.ParseNetlinkMessage(buffer[:n]) // none if it is malformed
		for _, message := range messages {
			peer, connected := parseReport(message.Data)
			switch {
			case !peer.Addr().IsLoopback():
			case connected:
				f.proxy.forget(closedPort(peer.Port()))
			default:
				f.refusedAt(peer)
				f.reported.Add(1)
			}
		}
	}
}

// parseReport reads a struct inet_diag_msg, and the struct tcp_info among its attributes. The port
// is 0 after a blocking connect has failed, since the kernel clears it then.
func parseReport(data []byte) (peer netip.AddrPort, connected bool) {
	const portAt, addressAt, attributesAt = 6, 24, 72
	const infoAttribute, roundTripAt = 2, 68
	if len(data) < attributesAt {
		return peer, false
	}
	addr := netip.AddrFrom16([16]byte(data[addressAt:])).Unmap()
	if data[0] == unix.AF_INET {
		addr = netip.AddrFrom4([4]byte(data[addressAt:]))
	}
	for rest := data[attributesAt:]; len(rest) >= unix.SizeofRtAttr; {
		size, kind := int(binary.NativeEndian.Uint16(rest)), binary.NativeEndian.Uint16(rest[2:])
		if size < unix.SizeofRtAttr || size > len(rest) {
			break
		}
		value := rest[unix.SizeofRtAttr:size]
		if kind == infoAttribute && len(value) >= roundTripAt+4 {
			roundTrip := binary.NativeEndian.Uint32(value[roundTripAt:])
			return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(data[portAt:])), roundTrip > 0
		}
		rest = rest[min((size+3)&^3, len(rest)):]
	}
	return peer, false
}

func (f *failures) refusedAt(peer netip.AddrPort) {
	port := "PORT"
	if peer.Port() != 0 {
		port = strconv.Itoa(int(peer.Port()))
	}
	host := f.names.hostAt(peer.Addr())
	switch {
	case host != "" && f.names.reopen(host, peer.Port()):
		_ = f.proxy.record(host+":"+port, "A program used an address of %s from a lookup that was no longer current. "+
			"It is current again: try once more.", host)
	case host != "":
		_ = f.proxy.record(host+":"+port, "A program that ignores HTTP_PROXY reaches %s only on ports 80 and 443, "+
			"and on those that the owner names: ask the owner for --allow-host %[1]s:%s.", host, port)
	case peer.Port() != 0:
		_ = f.proxy.record(closedPort(peer.Port()), "Nothing in the sandbox listens on port %s. For a service on "+
			"the owner's machine, ask the owner for --host-port %[1]s.", port)
	case peer.Addr().Is4(): // a client that is refused at ::1 goes on to 127.0.0.1
		f.refusedSomewhere()
	}
}

func (f *failures) refusedSomewhere() {
	_ = f.proxy.record("localhost", "A connection to a port of the sandbox's own localhost was refused. For a "+
		"service on the owner's machine, ask the owner for --host-port with its port.")
}

// settle brings the record up to date with what the kernel has counted.
func (f *failures) settle() {
	f.mu.Lock()
	defer f.mu.Unlock()
	counters := f.table("snmp")
	if unrouted := counter(counters, "Ip:", "OutNoRoutes"); unrouted > f.unrouted {
		f.unrouted = unrouted
		_ = f.proxy.record("address", "A program tried an outside IP address, and the sandbox has no route to any. "+
			"Use a host's name or HTTP_PROXY, and ask the owner for --allow-host with that host, or for --net host.")
	}
	refused := counter(counters, "Tcp:", "AttemptFails")
	if refused <= f.refused {
		return
	}
	began := time.Now()
	for f.reported.Load() < refused && time.Since(began) < f.patience() {
		time.Sleep(reportPause)
	}
	if f.reported.Load() <= f.refused {
		f.refusedSomewhere()
	}
	f.refused = refused
	if f.reported.Load() < refused {
		f.reported.Store(refused) // so that the next call does not wait for the same ones
		f.dependable.Store(false)
	}
	// A client that waits for a server, or tries both of localhost's addresses, gets through in the end.
	time.Sleep(reportPause)
	for _, port := range listeningPorts(f.table("tcp") + f.table("tcp6")) {
		f.proxy.forget(closedPort(port))
	}
}

func (f *failures) patience() time.Duration {
	if f.dependable.Load() {
		return reportWait
	}
	return shortReportWait
}

// table returns a file of /proc/net, or "" if the sandbox has ended.
func (f *failures) table(name string) string {
	var text []byte
	if dir, err := f.procNet.SyscallConn(); err == nil {
		_ = dir.Control(func(dir uintptr) {
			fd, err := unix.Openat(int(dir), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			if err != nil {
				return
			}
			file := os.NewFile(uintptr(fd), name)
			defer file.Close()
			text, _ = io.ReadAll(io.LimitReader(file, maxTable))
		})
	}
	return string(text)
}

// counter reads /proc/net/snmp, where a group has a line of names and then one of values.
func counter(table, group, name string) uint64 {
	column := -1
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, group) {
			continue
		}
		fields := strings.Fields(line)
		if column >= 0 && column < len(fields) {
			value, _ := strconv.ParseUint(fields[column], 10, 64)
			return value
		}
		column = slices.Index(fields, name)
	}
	return 0
}

func listeningPorts(table string) (ports []uint16) {
	const local, state, listening = 1, 3, "0A"
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) > state && fields[state] == listening {
			_, digits, _ := strings.Cut(fields[local], ":")
			port, _ := strconv.ParseUint(digits, 16, 16)
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

// closedPort is the key of a port's record. It differs from that of a refusal by the proxy.
func closedPort(port uint16) string { return fmt.Sprint(":", port) }
