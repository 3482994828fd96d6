// Package direct is the WebSocket that a daemon opens to an agent's server, so that the link's packets take one hop
// and no quota. The server's end is an [Acceptor], and the daemon's a [Dialer]. Neither trusts the other: the
// link proves each socket before a call takes it. docs/link.md states the rules.
package direct

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

const (
	// Path is the only one that a daemon asks for.
	Path = "/towline/direct"

	ticketHeader = "Towline-Ticket"
	maxURL       = 300
)

// ticket tells a server which of its clients a socket is for. An offer is a ticket, and then a URL.
type ticket [16]byte

// hostPattern leaves out zones and escapes, so that a host is safe in a log and in a request to a proxy.
var hostPattern = lazy.Regexp(`^([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?$`)

// ParseURL returns the WebSocket address of a server, with [Path]. Its errors do not quote text.
func ParseURL(text string) (*url.URL, error) {
	if len(text) > maxURL {
		return nil, fmt.Errorf("the direct URL is longer than %d bytes", maxURL)
	}
	given, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		given = new(url.URL)
	}
	schemes := map[string]string{"wss": "wss", "https": "wss", "ws": "ws", "http": "ws"}
	address := &url.URL{Scheme: schemes[given.Scheme], Host: strings.ToLower(given.Host), Path: Path}
	port, _ := strconv.Atoi(portOf(address)) // it is zero if there is no number
	if address.Scheme == "" || !hostPattern().MatchString(address.Host) || port < 1 || port > 65535 {
		return nil, errors.New("the direct URL is not valid; it looks like wss://agent.example.com")
	}
	path := strings.TrimRight(given.Path, "/")
	if (path != "" && path != Path) || given.User != nil || given.RawQuery != "" || given.Fragment != "" {
		return nil, errors.New("the direct URL may name only a host and a port, since daemons always ask for " + Path)
	}
	return address, nil
}

func portOf(address *url.URL) string {
	switch {
	case address.Port() != "":
		return address.Port()
	case address.Scheme == "wss":
		return "443"
	}
	return "80"
}

// origin returns the address as people write it.
func origin(address *url.URL) string { return address.Scheme + "://" + address.Host }

func encodeOffer(t ticket, address *url.URL) []byte { return append(t[:], origin(address)...) }

func parseOffer(offer []byte) (ticket, *url.URL, error) {
	if len(offer) < len(ticket{}) {
		return ticket{}, nil, errors.New("the offer is too short")
	}
	address, err := ParseURL(string(offer[len(ticket{}):]))
	return ticket(offer), address, err
}
