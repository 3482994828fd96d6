package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/towline-dev/towline/internal/lazy"
)

const (
	maxHostLength = 253
	// maxTargetLength allows for a name in Unicode, and a port.
	maxTargetLength = 4*maxHostLength + len(".:65535")
)

var (
	errNoHost  = errors.New("that is neither a host name nor an address")
	errTooLong = fmt.Errorf("%w: a name has %d characters at most", errNoHost, maxHostLength)
)

// A target is a host and port in canonical form, so that equal ones compare equal.
type target struct {
	host string // a lower-case ASCII name with no final dot, or an address
	port uint16 // in a pattern, 0 is any port
}

func (t target) String() string {
	if t.port == 0 {
		return t.host
	}
	return net.JoinHostPort(t.host, strconv.Itoa(int(t.port)))
}

// addr returns the host's address if it is a literal one.
func (t target) addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(t.host)
	return addr, err == nil
}

func (t target) isLoopback() bool {
	addr, _ := t.addr()
	return addr.IsLoopback() || t.host == "localhost"
}

// isForwarded reports whether the sandbox has t under the same name, on its own loopback.
func (t target) isForwarded() bool { return t.host == "localhost" || t.host == "127.0.0.1" }

// isSame reports whether two targets are one, as both names of a forwarded port are.
func (t target) isSame(other target) bool {
	return t == other || t.isForwarded() && other.isForwarded() && t.port == other.port
}

// The last label starts with a letter, because resolvers read names such as
// 0x7f.1 as addresses.
var hostName = lazy.Regexp(`^([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}$`)

// parseTarget reads host, host:port, an IPv6 address, or [address]:port.
func parseTarget(text string, defaultPort uint16) (target, error) {
	// This comes first, because converting a name to ASCII takes time quadratic in its length.
	if len(text) > maxTargetLength {
		return target{}, errTooLong
	}
	t := target{host: text, port: defaultPort}
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return t, errors.New("the port must be a number from 1 to 65535")
		}
		t = target{host, uint16(number)}
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		t.host = text[1 : len(text)-1]
	}
	if addr, ok := t.addr(); ok && addr.Zone() == "" {
		t.host = addr.Unmap().String()
		return t, nil
	}
	name, err := idna.Punycode.ToASCII(strings.ToLower(strings.TrimSuffix(t.host, ".")))
	if err != nil || len(name) > maxHostLength || !hostName().MatchString(name) {
		return t, errNoHost
	}
	t.host = name
	return t, nil
}

// A pattern is one --allow-host option.
type pattern struct {
	target
	subdomains bool // matches every name beneath host, and not host itself
}

func (p pattern) String() string {
	if p.subdomains {
		return "*." + p.target.String()
	}
	return p.target.String()
}

func (p pattern) matches(t target) bool {
	if p.port != 0 && p.port != t.port {
		return false
	}
	if p.subdomains {
		return strings.HasSuffix(t.host, "."+p.host)
	}
	return t.host == p.host || p.isSame(t)
}

func matchesAny(patterns []pattern, t target) bool {
	return slices.ContainsFunc(patterns, func(allowed pattern) bool { return allowed.matches(t) })
}

func parsePattern(option string) (pattern, error) {
	if strings.Contains(option, "@") {
		return pattern{}, errors.New("--allow-host takes a host, with no user name or password")
	}
	parsed, err := readPattern(option, 0)
	if err != nil {
		return parsed, fmt.Errorf("--allow-host %q: %w", option, err)
	}
	return parsed, nil
}

// readPattern quotes nothing in its errors.
func readPattern(text string, defaultPort uint16) (pattern, error) {
	fail := func(advice string) (pattern, error) { return pattern{}, errors.New(advice) }
	text, subdomains := strings.CutPrefix(strings.TrimSpace(text), "*.")
	switch {
	case text == "*":
		return fail("to allow every host, use --net host")
	case strings.Contains(text, "/"):
		return fail("give one host or address, with no scheme, path or range, " +
			"such as example.com or example.com:8443")
	case strings.ContainsAny(text, ", "):
		return fail("give one host, and repeat the option for more")
	case strings.Contains(text, "*") || strings.HasPrefix(text, "."):
		return fail("write subdomains as *.example.com")
	}
	t, err := parseTarget(text, 0)
	if err != nil {
		return pattern{}, err
	}
	addr, literal := t.addr()
	isLocal := addr.IsUnspecified() || t.isLoopback() && t.port == 0
	switch {
	case literal && subdomains:
		return fail("an address has no subdomains")
	case isLocal && defaultPort != 0:
		return fail("name the port of this machine that is meant, as in localhost:8080")
	case isLocal:
		return fail("that would open every service on this machine; name one with --host-port PORT")
	}
	t.port = cmp.Or(t.port, defaultPort)
	return pattern{t, subdomains}, nil
}
