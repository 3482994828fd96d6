package egress

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxRefusals = 64 // remembered hosts and ports
	// maxClosedPorts keeps a scan for a free port from filling a result.
	maxClosedPorts = 3
)

// Refusal is a connection that the policy stopped, or that led nowhere.
type Refusal struct {
	Host    string // host:port, or as much of that as is known
	Message string // what happened and what to ask the owner for, written for the agent
}

// isClosedPort reports whether it is about a port of the sandbox's own loopback.
func (r Refusal) isClosedPort() bool { return strings.HasPrefix(r.Host, ":") }

type refusedError struct {
	Refusal
	private target // the address that an allowed name led to, if that was the reason
}

func (e *refusedError) Error() string { return e.Message }

type recordedRefusal struct {
	Refusal
	mark uint64
}

// Mark returns the present position in the record of refusals.
func (p *Proxy) Mark() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.mark
}

// RefusedSince lists the hosts refused after mark was taken, each once. Most
// clients hide the body of a refused CONNECT, so a command's result should carry
// these. Commands that overlap see each other's.
func (p *Proxy) RefusedSince(mark uint64) []Refusal {
	list, _ := p.Follow(mark)
	return list
}

// Follow is [Proxy.RefusedSince], and also returns the mark from which to go on.
func (p *Proxy) Follow(mark uint64) (list []Refusal, next uint64) {
	p.mu.Lock()
	failures := p.failures
	p.mu.Unlock()
	if failures != nil {
		failures.settle()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	closedPorts := 0
	for _, refusal := range p.refusals {
		if refusal.mark <= mark {
			continue
		}
		if refusal.isClosedPort() {
			closedPorts++
		}
		if !refusal.isClosedPort() || closedPorts <= maxClosedPorts {
			list = append(list, refusal.Refusal)
		}
	}
	return list, p.mark
}

func (p *Proxy) refuse(t target, format string, args ...any) *refusedError {
	return p.record(t.String(), "The sandbox may not reach %s: %s.", t, fmt.Sprintf(format, args...))
}

// record replaces what was last said of a host.
func (p *Proxy) record(host, format string, args ...any) *refusedError {
	refusal := Refusal{host, fmt.Sprintf(format, args...)}
	namesOption := strings.Contains(refusal.Message, "--allow-host") || strings.Contains(refusal.Message, "--host-port")
	if namesOption && p.Settings().requestAccess {
		refusal.Message += " The request_access tool asks for it, with no restart."
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetLocked(host)
	p.mark++
	p.refusals = append(p.refusals[max(0, len(p.refusals)-maxRefusals+1):], recordedRefusal{refusal, p.mark})
	return &refusedError{Refusal: refusal}
}

func (p *Proxy) forget(host string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetLocked(host)
}

func (p *Proxy) forgetLocked(host string) {
	p.refusals = slices.DeleteFunc(p.refusals, func(old recordedRefusal) bool { return old.Host == host })
}
