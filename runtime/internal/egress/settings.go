package egress

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"

	"github.com/towline-dev/towline/internal/wire/tunnel"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// Settings is a [Config] that has been checked. It does not change once a Proxy serves by it.
type Settings struct {
	patterns   []pattern
	ports      []int
	secrets    []secret
	registries registries
	ask        func(context.Context, string) error
	// requestAccess makes refusals mention the agent's tool.
	requestAccess bool

	upstreamFor func(*url.URL) (*url.URL, error)
	// roots check an https upstream, and the hosts of secrets. Nil means the system's.
	roots *x509.CertPool
}

// Validate reports what [New] would refuse in the options. It asks no program and no host.
func (c Config) Validate() error {
	_, err := c.parse()
	return err
}

func (c Config) parse() (*Settings, error) {
	s := &Settings{ask: c.Ask, requestAccess: c.RequestAccess}
	for _, option := range c.Allow {
		allowed, err := parsePattern(option)
		if err != nil {
			return nil, err
		}
		s.allow(allowed)
	}
	for _, port := range c.HostPorts {
		if port < 1 || port > 65535 {
			return nil, fmt.Errorf("--host-port %d: a port is a number from 1 to 65535", port)
		}
		s.allow(pattern{target: target{"localhost", uint16(port)}})
	}
	var err error
	s.secrets, err = parseSecrets(c.Secrets)
	if err != nil {
		return nil, err
	}
	for _, secret := range s.secrets {
		for _, host := range secret.hosts {
			s.forward(host)
		}
	}
	return s, s.useUpstream(c.Owner)
}

// newSettings asks the owner's tools for their registries, unless known has them already.
func newSettings(ctx context.Context, config Config, known registries) (*Settings, error) {
	s, err := config.parse()
	if err != nil || !config.Registries {
		return s, err
	}
	s.registries = known
	if known.hosts == nil {
		s.registries, err = findRegistries(ctx, config.Owner, config.Guard)
		if err != nil {
			return nil, fmt.Errorf("--allow-registries: %w", err)
		}
	}
	for _, host := range s.registries.hosts {
		s.allow(pattern{target: host})
	}
	return s, nil
}

func (s *Settings) allow(allowed pattern) {
	if !slices.Contains(s.patterns, allowed) {
		s.patterns = append(s.patterns, allowed)
		s.forward(allowed)
	}
}

// forward gives a port of loopback a listener, since clients never use a proxy for it.
func (s *Settings) forward(allowed pattern) {
	if allowed.isForwarded() && !allowed.subdomains && !slices.Contains(s.ports, int(allowed.port)) {
		s.ports = append(s.ports, int(allowed.port))
	}
}

func (s *Settings) useUpstream(owner toolchain.Owner) error {
	variables := upstreamSettings(owner)
	needsRoots := len(s.secrets) > 0
	for _, text := range []string{variables.HTTPProxy, variables.HTTPSProxy} {
		if text == "" {
			continue
		}
		upstream, err := tunnel.ParseProxy(text)
		if err != nil {
			return err
		}
		needsRoots = needsRoots || upstream.Scheme == "https"
	}
	if needsRoots {
		s.roots = ownerRoots(owner)
	}
	s.upstreamFor = variables.ProxyFunc()
	return nil
}

// Ports lists the ports that need a listener on the sandbox's 127.0.0.1, each to
// be given to [Proxy.Forward].
func (s *Settings) Ports() []int { return slices.Clone(s.ports) }

// reachable returns the patterns together with the hosts of secrets, which are allowed too.
func (s *Settings) reachable() []pattern {
	all := slices.Clone(s.patterns)
	for _, secret := range s.secrets {
		for _, host := range secret.hosts {
			if !slices.Contains(all, host) {
				all = append(all, host)
			}
		}
	}
	return all
}

func (s *Settings) allows(t target) bool { return matchesAny(s.patterns, t) || s.hasSecretFor(t) }

// isRefusedRegistry reports whether a registry led to a private address that is still not allowed.
func (s *Settings) isRefusedRegistry(host target) bool {
	address, private := s.registries.private[host]
	return private && !s.allows(address)
}
