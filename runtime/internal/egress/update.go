package egress

import (
	"context"
	"slices"
)

// Prepare checks config, and returns the settings for [Proxy.Apply]. It changes nothing.
// The Proxy keeps the Guard and the On functions that it was made with.
func (p *Proxy) Prepare(ctx context.Context, config Config) (*Settings, error) {
	known := p.Settings().registries
	next, err := newSettings(ctx, config, known)
	if err != nil {
		return nil, err
	}
	if config.Registries && known.hosts == nil {
		trial := newProxyWith(config, next)
		defer trial.Close()
		trial.SurveyRegistries(ctx, config.Owner)
	}
	return next, nil
}

// Settings returns those in force.
func (p *Proxy) Settings() *Settings { return p.settings.Load() }

// Apply puts next in force. It ends the connections and requests that rested on something which
// next takes away, and lets through those that were waiting for what it allows.
func (p *Proxy) Apply(next *Settings) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rememberValuesLocked(next)
	previous := p.settings.Swap(next)
	for l := range p.leases {
		if slices.ContainsFunc(l.grounds, func(holds ground) bool { return holds(previous) && !holds(next) }) {
			l.end()
		}
	}
	for t, q := range p.questions {
		if next.allows(t) || next.ask == nil {
			q.withdraw()
		}
	}
}

// A ground is something that the settings may allow, such as a host or the use of a secret.
type ground func(*Settings) bool

// A lease is an open connection or request, with the grounds on which it was let through.
type lease struct {
	grounds []ground // guarded by Proxy.mu
	end     context.CancelFunc
}

type leaseKey struct{}

// lease returns a context that ends when a ground that [Proxy.permits] was asked about under it is lost.
func (p *Proxy) lease(ctx context.Context) (leased context.Context, release func()) {
	ctx, end := context.WithCancel(ctx)
	l := &lease{end: end}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leases[l] = true
	return context.WithValue(ctx, leaseKey{}, l), func() {
		end()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.leases, l)
	}
}

// permits reports whether a ground holds now, and has the lease of ctx end when it ceases to. Both happen
// under one lock, so that no change falls between them.
func (p *Proxy) permits(ctx context.Context, holds ground) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l, leased := ctx.Value(leaseKey{}).(*lease); leased {
		l.grounds = append(l.grounds, holds)
	}
	return holds(p.Settings())
}

func (p *Proxy) permitsTarget(ctx context.Context, t target) bool {
	return p.permits(ctx, func(s *Settings) bool { return s.allows(t) })
}
