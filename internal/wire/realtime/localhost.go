package realtime

import (
	"context"
	"net"
	"strings"
)

// DialFunc opens a connection, as [net.Dialer.DialContext] does.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// IsLocalhost reports whether host is localhost or a name under it. A server that is reached directly takes its
// tenant from such a name, as in TENANT.localhost.
func IsLocalhost(host string) bool {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// DialLocalhost makes dial, or TCP if it is nil, take every name under localhost for localhost itself. RFC 6761
// reserves them for that, but many resolvers do not know them.
func DialLocalhost(dial DialFunc) DialFunc {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, port, err := net.SplitHostPort(address)
		if err == nil && IsLocalhost(host) {
			address = net.JoinHostPort("localhost", port)
		}
		return dial(ctx, network, address)
	}
}
