//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/towline-dev/towline/runtime/internal/bwrap"
	"github.com/towline-dev/towline/runtime/internal/egress"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// network holds the ways out of a sandbox that is not on the host's network.
type network struct {
	// egress is nil on the host's network.
	egress *egress.Proxy
	// files are the registries' settings that the sandbox was built with.
	files map[string][]byte
	// lowestPort is the first that commands can bind.
	lowestPort uint16
	// lacking says what the latest sandbox's kernel or engine did not allow.
	lacking *atomic.Value
}

func (c Config) usesProxy() bool {
	hasHosts := len(c.AllowHosts) > 0 || c.AllowRegistries || c.AskHost != nil || len(c.Secrets) > 0
	return c.Network == NetworkNone && hasHosts
}

func (c Config) egress() egress.Config {
	config := egress.Config{
		Allow:         c.AllowHosts,
		HostPorts:     c.HostPorts,
		Registries:    c.AllowRegistries,
		RequestAccess: c.RequestAccess,
		Owner:         c.owner(),
		Ask:           c.AskHost,
		Guard:         c.OnPanic,
	}
	if !c.usesProxy() {
		config.Owner.Environ = nil // the owner's proxy is not used, so a bad setting of it must not stop the start
	}
	for _, secret := range c.Secrets {
		config.Secrets = append(config.Secrets, egress.Secret{
			Name: secret.Name, Placeholder: c.placeholder(secret), Value: secret.Value, Hosts: secret.Hosts,
		})
	}
	if c.OnSecretUse != nil {
		config.OnUse = func(use egress.Use) { c.OnSecretUse(SecretUse(use)) }
	}
	return config
}

func (s *Sandbox) openNetwork(ctx context.Context) (n network, err error) {
	if s.config.Network == NetworkHost {
		return n, nil
	}
	config := s.config.egress()
	config.OnWait = s.onHostWait
	config.PredatesSecrets = s.predatesSecrets
	n.egress, err = egress.New(ctx, config)
	if err != nil {
		return n, err
	}
	n.egress.SurveyRegistries(ctx, config.Owner)
	n.files = n.egress.Files()
	if s.config.Kind == Bwrap {
		n.lowestPort = 1024
	}
	n.lacking = new(atomic.Value)
	return n, nil
}

// settings returns nil on the host's network.
func (n network) settings() *egress.Settings {
	if n.egress == nil {
		return nil
	}
	return n.egress.Settings()
}

// connect serves the ways out on listeners inside a sandbox, for as long as it lives. The proxy listens
// even if no host is allowed, since one may be later.
func (n network) connect(box *instance) error {
	if n.egress == nil {
		return nil
	}
	if err := n.egress.Attach(box.alive, box.helper, n.lowestPort); err != nil {
		n.lacking.Store(fmt.Sprintf("In this sandbox, %s.", strings.ReplaceAll(err.Error(), "\n", ", and ")))
	}
	box.ownPorts = map[int]net.Listener{}
	if err := n.openPorts(box, n.settings()); err != nil {
		return err
	}
	listener, err := box.serve(0, n.egress.Serve)
	if err != nil {
		return fmt.Errorf("listen for the proxy in the sandbox: %w", err)
	}
	box.proxyAddress = listener.Addr().String()
	return nil
}

func (box *instance) serve(port int, handle func(net.Listener)) (net.Listener, error) {
	listener, err := box.helper.Listen(port)
	if err != nil {
		return nil, err
	}
	box.ownPorts[listener.Addr().(*net.TCPAddr).Port] = listener
	go box.using(listener, func() { handle(listener) })
	return listener, nil
}

// openPorts listens on the forwarded ports of settings that are not open yet. They lead nowhere
// until the settings are in force.
func (n network) openPorts(box *instance, settings *egress.Settings) error {
	for _, port := range settings.Ports() {
		if open := box.ownPorts[port]; open != nil && open.Addr().String() != box.proxyAddress {
			continue
		}
		_, err := box.serve(port, func(listener net.Listener) { n.egress.Forward(listener, port) })
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("a process in the sandbox has port %d, so it cannot lead to yours; stop that first", port)
		}
		if err != nil {
			return fmt.Errorf("listen on the sandbox's port %d: %w", port, err)
		}
	}
	return nil
}

// closeUnusedPorts closes the forwarded ports that are not in force, and so ends their connections.
func (n network) closeUnusedPorts(box *instance) {
	inForce := n.settings().Ports()
	for port, listener := range box.ownPorts {
		if !slices.Contains(inForce, port) && listener.Addr().String() != box.proxyAddress {
			listener.Close()
			delete(box.ownPorts, port)
		}
	}
}

// onHostWait tells the command that made a connection to the proxy that it has to wait.
func (s *Sandbox) onHostWait(clientPort, proxyPort int) (done func()) {
	// A command joins hostWaiters under this lock, perhaps just after it has connected.
	s.life.Lock()
	box := s.current.Load()
	s.life.Unlock()
	tag, err := box.helper.TagOfConnection(clientPort, proxyPort)
	waiter, found := box.hostWaiters.Load(tag)
	if err != nil || !found {
		return func() {}
	}
	return waiter.(func() func())()
}

// watchHostWaits has a command told of its connections' waits, until the tag is deleted
// from hostWaiters.
func (box *instance) watchHostWaits(tag helper.Tag, cmd Command) {
	if cmd.OnHostWait != nil {
		box.hostWaiters.Store(tag, cmd.OnHostWait)
	}
}

// watch returns a function that adds to an Exit the hosts refused since.
func (n network) watch() func(*Exit) {
	refused := n.follow()
	return func(exit *Exit) { exit.Refusals = append(exit.Refusals, refused()...) }
}

// follow returns a function that lists what was refused since it was last called.
func (n network) follow() func() []string {
	if n.egress == nil {
		return func() []string { return nil }
	}
	var mu sync.Mutex
	mark := n.egress.Mark()
	return func() (sentences []string) {
		mu.Lock()
		defer mu.Unlock()
		var refusals []egress.Refusal
		refusals, mark = n.egress.Follow(mark)
		for _, refusal := range refusals {
			sentences = append(sentences, refusal.Message)
		}
		return sentences
	}
}

// withFiles adds to a Config the files through which programs find the ways out.
func (n network) withFiles(c Config) Config {
	if n.egress == nil {
		return c
	}
	files := map[string][]byte{}
	if c.Kind == Docker {
		files["/etc/resolv.conf"] = []byte("nameserver 127.0.0.1\n") // Docker would give the host's
	}
	for path, content := range n.files {
		files[strings.Replace(path, "~", c.home(), 1)] = content
	}
	if c.Kind == Docker && files[c.home()+"/.m2/settings.xml"] != nil {
		// Java takes the home from the image's list of users, so Maven would look elsewhere.
		files[c.home()+"/.mavenrc"] = []byte(`MAVEN_OPTS="-Duser.home=$HOME $MAVEN_OPTS"` + "\n")
	}
	maps.Copy(files, c.Files)
	c.Files = files
	return c
}

func (n network) close() {
	if n.egress != nil {
		n.egress.Close()
	}
}

// Proxy returns the proxy's address inside the sandbox, and in PEM the authority with which it signs for the
// hosts of secrets. Commands are told of them only once they are needed; a program that has them from its
// start follows every [Sandbox.Update]. Both are empty on the host's network.
func (s *Sandbox) Proxy(ctx context.Context) (address string, authority []byte, err error) {
	if s.network.egress == nil {
		return "", nil, nil
	}
	err = s.enter(ctx, func(live *instance) error {
		address = live.proxyAddress
		return nil
	})
	return address, s.network.egress.Authority(), err
}

// AllowedHosts lists the patterns that the proxy allows. It is nil without a proxy.
func (s *Sandbox) AllowedHosts() []string {
	if !s.access.Load().proxied {
		return nil
	}
	return append([]string{}, s.network.egress.Allowed()...)
}

// Notes lists what the owner should know about this sandbox's limits.
func (s *Sandbox) Notes() (notes []string) {
	if s.network.egress != nil {
		notes = s.network.egress.Notes()
		if note, ok := s.network.lacking.Load().(string); ok {
			notes = append(notes, note)
		}
	}
	if s.config.Network == NetworkHost && (s.config.Kind == Docker || !bwrap.CanScopeAbstractSockets()) {
		notes = append(notes, "With --net host, commands can also reach the host's abstract Unix sockets, "+
			"such as X11's.")
	}
	if s.Dir() != s.config.Folder && !s.config.Hosted {
		notes = append(notes, "The folder lies beneath /workspace, so commands see it only as /workspace, "+
			"and absolute paths recorded on one side will not work on the other.")
	}
	return notes
}

// Dial connects to a TCP port on which a process of the sandbox listens. It never
// reaches the host. If there is no such process, the error is syscall.ECONNREFUSED.
func (s *Sandbox) Dial(ctx context.Context, port int) (*net.TCPConn, error) {
	if port < 1 || port > math.MaxUint16 {
		return nil, fmt.Errorf("%w: there is no port %d", ErrInvalid, port)
	}
	var box *instance
	var leadsOut bool
	err := s.enter(ctx, func(live *instance) error {
		box, leadsOut = live, live.ownPorts[port] != nil
		return nil
	})
	if err != nil {
		return nil, err
	}
	if leadsOut {
		return nil, fmt.Errorf("port %d leads out of the sandbox: %w", port, syscall.ECONNREFUSED)
	}
	type result struct {
		conn *net.TCPConn
		err  error
	}
	dialed := make(chan result)
	go func() {
		var conn *net.TCPConn
		err := s.guard.Run(func() (err error) {
			conn, err = box.helper.Dial(port, s.config.Network == NetworkHost)
			return err
		})
		select {
		case dialed <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case r := <-dialed:
		return r.conn, s.explain(r.err)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
