package direct

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/towline-dev/towline/internal/wire/internet"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/tunnel"
)

// A name's first few addresses are tried in turn, each for a short time, so that broken IPv6 leaves time for IPv4.
const (
	maxAddresses = 3
	addressTime  = 3 * time.Second
)

const unlessAny = "; --direct any would allow it"

// reach opens a connection to a server that the agent named, through the owner's proxy if there is one.
func (d *Dialer) reach(ctx context.Context, mode Mode, address *url.URL) (net.Conn, error) {
	connect, err := d.connector(address)
	if err != nil {
		return nil, err
	}
	if mode == Any {
		return connect(ctx, net.JoinHostPort(address.Hostname(), portOf(address)))
	}
	if address.Scheme != "wss" {
		return nil, errors.New("it has no TLS" + unlessAny)
	}
	addrs, err := d.publicAddresses(ctx, address.Hostname())
	if err != nil {
		return nil, err
	}
	// A proxy too is given the address that was checked, since it might be told another for the name.
	for _, addr := range addrs {
		attempt, cancel := context.WithTimeout(ctx, addressTime)
		var conn net.Conn
		conn, err = connect(attempt, net.JoinHostPort(addr.String(), portOf(address)))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func (d *Dialer) connector(address *url.URL) (func(ctx context.Context, hostPort string) (net.Conn, error), error) {
	dial := realtime.DialLocalhost(d.Connect)
	proxy, err := realtime.ProxyFor(address)
	if err != nil {
		return nil, err
	}
	if proxy != nil {
		return tunnel.Dialer{Proxy: proxy, Roots: d.RootCAs, Direct: dial}.Dial, nil
	}
	return func(ctx context.Context, hostPort string) (net.Conn, error) { return dial(ctx, "tcp", hostPort) }, nil
}

// publicAddresses returns at least one address, or an error.
func (d *Dialer) publicAddresses(ctx context.Context, host string) ([]netip.Addr, error) {
	lookup, ownNetworks := d.Lookup, d.Networks
	if lookup == nil {
		lookup = net.DefaultResolver.LookupNetIP
	}
	if ownNetworks == nil {
		ownNetworks = internet.OwnNetworks
	}
	found, err := lookup(ctx, "ip", host)
	if err != nil || len(found) == 0 {
		return nil, errors.New("this machine finds no address for it; --direct any would leave that to a proxy")
	}
	networks, err := ownNetworks()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	var vetted []netip.Addr
	for _, addr := range found {
		if internet.IsPublic(addr, networks) {
			vetted = append(vetted, addr.Unmap())
		}
	}
	if len(vetted) == 0 {
		return nil, fmt.Errorf("it leads to the local or private address %s"+unlessAny, found[0].Unmap())
	}
	// The second try is in the other family, if the name has both.
	other := slices.IndexFunc(vetted, func(addr netip.Addr) bool { return addr.Is4() != vetted[0].Is4() })
	if other > 0 {
		vetted[1], vetted[other] = vetted[other], vetted[1]
	}
	return vetted[:min(len(vetted), maxAddresses)], nil
}
