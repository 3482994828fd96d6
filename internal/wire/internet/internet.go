// Package internet tells addresses on the internet from those near the owner's machine, which an agent must not
// reach unless the owner says so.
package internet

import (
	"net"
	"net/netip"
	"slices"
)

var (
	// specialRanges are the unicast ranges, besides the private ones, that do not
	// lead to the public internet.
	specialRanges = prefixes(
		"0.0.0.0/8",        // this network
		"100.64.0.0/10",    // carrier NAT, and VPNs
		"168.63.129.16/32", // a cloud platform's address for its own machines
		"192.0.0.0/24",     // protocol assignments
		"192.88.99.0/24",   // 6to4 relays
		"198.18.0.0/15",    // benchmarks
		"240.0.0.0/4",      // reserved
		"2001::/23",        // protocol assignments, Teredo among them
		"2002::/16",        // 6to4, which wraps any IPv4 address
		// Documentation:
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20",
	)
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(texts ...string) []netip.Prefix {
	var list []netip.Prefix
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

// IsPublic reports whether addr is neither special nor on one of the networks.
func IsPublic(addr netip.Addr, networks []netip.Prefix) bool {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		// On an IPv6-only network, every IPv4 host is reached this way.
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || globalIPv6.Contains(addr)) &&
		!slices.ContainsFunc(specialRanges, holds) && !slices.ContainsFunc(networks, holds)
}

// OwnNetworks lists this machine's addresses with their subnets: under IPv6, the
// printer and the router at home have public addresses too. A laptop's change,
// so they are read for each connection.
func OwnNetworks() ([]netip.Prefix, error) {
	addrs, err := net.InterfaceAddrs()
	var networks []netip.Prefix
	for _, addr := range addrs {
		if network, err := netip.ParsePrefix(addr.String()); err == nil {
			networks = append(networks, network)
		}
	}
	return networks, err
}
