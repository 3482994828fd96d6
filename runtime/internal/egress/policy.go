package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/towline-dev/towline/internal/wire/internet"
)

// maxQuestions bounds the hosts that wait for the owner at once.
const maxQuestions = 16

func (p *Proxy) allows(t target) bool { return p.Settings().allows(t) }

// admitPort is admit for a forwarded port, which is open under either of loopback's names.
func (p *Proxy) admitPort(ctx context.Context, t target) error {
	if p.permits(ctx, func(s *Settings) bool { return slices.Contains(s.ports, int(t.port)) }) {
		return nil
	}
	return p.refuse(t, "ask the owner for --host-port %d", t.port)
}

// admit decides whether the sandbox may reach t. It looks up no name, since a
// lookup alone would carry data out to whoever serves the name.
func (p *Proxy) admit(ctx context.Context, t target) error {
	if p.permitsTarget(ctx, t) {
		return nil
	}
	if t.isLoopback() {
		return p.refuse(t, "ask the owner for --host-port %d", t.port)
	}
	// A local address is too sensitive to allow with one click, so it needs the option.
	addr, literal := t.addr()
	ask := p.Settings().ask
	if ask == nil || literal && !internet.IsPublic(addr, nil) {
		return p.refuse(t, "ask the owner for --allow-host %s", t)
	}
	err := p.askOwner(ctx, t, ask)
	// The owner may have answered by changing the settings.
	if err != nil && !p.allows(t) {
		return p.refuse(t, "the owner has not allowed it (%v); the option is --allow-host %s", err, t)
	}
	return nil
}

// A question is shared by the connections that wait for the same host.
type question struct {
	answered chan struct{} // closed once err is set
	err      error
	waiting  int // guarded by Proxy.mu
	withdraw context.CancelFunc
}

var errNoAnswer = errors.New("the connection ended before an answer came")

func (p *Proxy) askOwner(ctx context.Context, t target, ask func(context.Context, string) error) error {
	q, err := p.joinQuestion(t, ask)
	if err != nil {
		return err
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		q.waiting--
		if q.waiting == 0 {
			q.withdraw()
			p.dropQuestionLocked(t, q)
		}
	}()
	ports, known := ctx.Value(portsKey{}).(connectionPorts)
	if known && p.onWait != nil {
		done := p.onWait(ports.client, ports.proxy)
		defer done()
	}
	select {
	case <-q.answered:
		return q.err
	case <-ctx.Done():
		return errNoAnswer
	}
}

func (p *Proxy) joinQuestion(t target, ask func(context.Context, string) error) (*question, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if q := p.questions[t]; q != nil {
		q.waiting++
		return q, nil
	}
	if len(p.questions) >= maxQuestions {
		return nil, errors.New("too many hosts are waiting for an answer")
	}
	ctx, withdraw := context.WithCancel(p.ctx)
	q := &question{answered: make(chan struct{}), waiting: 1, withdraw: withdraw}
	p.questions[t] = q
	p.running.Go(func() {
		err := p.guard.Run(func() error { return ask(ctx, t.String()) })
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dropQuestionLocked(t, q)
		q.err = err
		close(q.answered)
	})
	return q, nil
}

func (p *Proxy) dropQuestionLocked(t target, q *question) {
	if p.questions[t] == q {
		delete(p.questions, t)
	}
}

// vet resolves an admitted target and returns the addresses that may be dialled.
func (p *Proxy) vet(ctx context.Context, t target) ([]netip.AddrPort, error) {
	given, literal := t.addr()
	found := []netip.Addr{given}
	if !literal {
		var err error
		found, err = p.lookup(ctx, t.host)
		if err != nil || len(found) == 0 {
			return nil, &lookupError{t.host, err}
		}
	}
	networks, err := p.networks()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	var vetted []netip.AddrPort
	for _, addr := range found {
		addr = addr.Unmap()
		if internet.IsPublic(addr, networks) || p.permitsTarget(ctx, target{addr.String(), t.port}) {
			vetted = append(vetted, netip.AddrPortFrom(addr, t.port))
		}
	}
	if len(vetted) == 0 {
		first := target{found[0].Unmap().String(), t.port}
		refused := p.refuse(t, "it leads to the local or private address %s; ask the owner for --allow-host %s",
			first.host, first)
		refused.private = first
		return nil, refused
	}
	return vetted, nil
}

type lookupError struct {
	host  string
	cause error
}

// Error leaves out the cause's text, which names the owner's DNS server.
func (e *lookupError) Error() string { return "no address was found for " + e.host }
func (e *lookupError) Unwrap() error { return e.cause }
