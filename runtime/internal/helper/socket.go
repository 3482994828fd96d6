//go:build linux

package helper

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const dialTimeout = 10 * time.Second

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func listen(port int) ([]int, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback4.AsSlice(), Port: port})
	if err != nil {
		return nil, err
	}
	fd, err := detach(listener)
	return []int{fd}, err
}

func dial(port int, shared bool) ([]int, error) {
	addresses := []netip.Addr{loopback4, netip.IPv6Loopback()}
	if shared {
		addresses = ownAddresses(port)
	}
	for _, address := range addresses {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, uint16(port)).String(), dialTimeout)
		if err == nil {
			fd, err := detach(conn.(*net.TCPConn))
			return []int{fd}, err
		}
	}
	return nil, fmt.Errorf("nothing in the sandbox accepts connections on port %d: %w", port, unix.ECONNREFUSED)
}

// ownAddresses returns where the sandbox listens on a port. It returns nothing if
// a socket of the host's shares the port, since that one might take the call.
func ownAddresses(port int) []netip.Addr {
	holders := socketHolders()
	var addresses []netip.Addr
	for _, socket := range tcpSockets() {
		address, onPort := strings.CutSuffix(socket.local, portSuffix(port))
		if !socket.listening || !onPort {
			continue
		}
		if holders[socket.inode] == 0 {
			return nil
		}
		addresses = append(addresses, reachable(address))
	}
	return addresses
}

func tagOfConnection(from, to int) (Tag, error) {
	holders := socketHolders()
	for _, socket := range tcpSockets() {
		matches := strings.HasSuffix(socket.local, portSuffix(from)) && strings.HasSuffix(socket.remote, portSuffix(to))
		if matches && holders[socket.inode] != 0 {
			return tagOf(holders[socket.inode])
		}
	}
	return 0, errors.New("no process of the sandbox is seen to hold that connection")
}

// socketHolders maps the inode of each socket that the sandbox has open to a process that holds it.
func socketHolders() map[string]int {
	holders := map[string]int{}
	for _, p := range processes() {
		dir := fmt.Sprintf("/proc/%d/fd/", p.pid)
		for _, name := range list(dir) {
			target, _ := os.Readlink(dir + name) // it may have been closed
			if inode, ok := strings.CutPrefix(target, "socket:["); ok {
				holders[strings.TrimSuffix(inode, "]")] = p.pid
			}
		}
	}
	return holders
}

// A tcpSocket is a line of /proc/net/tcp. Its addresses are ADDRESS:PORT, in hexadecimal.
type tcpSocket struct {
	local, remote, inode string
	listening            bool
}

func portSuffix(port int) string { return fmt.Sprintf(":%04X", port) }

func tcpSockets() []tcpSocket {
	const local, remote, state, inode = 1, 2, 3, 9
	var sockets []tcpSocket
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(path) // the second is absent without IPv6
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) > inode {
				listening := fields[state] == "0A"
				sockets = append(sockets, tcpSocket{fields[local], fields[remote], fields[inode], listening})
			}
		}
	}
	return sockets
}

// reachable parses an address from /proc/net/tcp, which is printed as 32-bit words
// in the machine's byte order, and turns a wildcard into loopback.
func reachable(text string) netip.Addr {
	raw, _ := hex.DecodeString(text)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	address, _ := netip.AddrFromSlice(raw)
	switch address.Unmap() {
	case netip.IPv4Unspecified():
		return loopback4
	case netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	default:
		return address.Unmap()
	}
}
