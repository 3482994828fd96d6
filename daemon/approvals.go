//go:build linux

package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// ApprovalKind names something that can be made to wait for the owner.
type ApprovalKind string

// The kinds of approval.
const (
	// ApproveCommands holds whatever starts a process or gives one input.
	ApproveCommands ApprovalKind = "commands"
	// ApproveWrites holds file operations that change something, and commands
	// too, since they can write.
	ApproveWrites ApprovalKind = "writes"
	// ApproveHosts holds a connection to a host that would otherwise be refused.
	ApproveHosts ApprovalKind = "hosts"
)

const defaultApprovalTimeout = 10 * time.Minute

// Approval is something that waits for the owner. All of its text but Scope is
// the agent's own, so escape it before showing it.
type Approval struct {
	ID   int64        `json:"id"`
	Kind ApprovalKind `json:"kind"`
	// Request, Op and Subject are as in an [Event]. A host has only a Subject.
	Request int64  `json:"request,omitzero"`
	Op      string `json:"op,omitzero"`
	Subject string `json:"subject"`
	// Details are all else that decides what the request would do.
	Details []Detail `json:"details,omitzero"`
	// Scope says what allowing it always would cover, such as "this exact command".
	Scope string `json:"scope"`
	// Expires is when it will be denied.
	Expires time.Time `json:"expires"`
}

// Detail is one part of an [Approval], such as the command's environment.
type Detail struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Decision is the owner's answer to an [Approval]. Its zero value denies.
type Decision struct {
	Allow bool `json:"allow"`
	// Always allows all in the approval's Scope from now on, until the pairing is revoked.
	Always bool `json:"always,omitzero"`
	// Reason tells the agent why it was denied.
	Reason string `json:"reason,omitzero"`
}

type question struct {
	Approval
	// key is the same for every question that "always" answers along with this one.
	key string
	// links are the symbolic links that it shows.
	links  []string
	answer chan Decision
}

type approvals struct {
	timeout time.Duration

	mu      sync.Mutex
	next    int64
	waiting []*question
	always  []string
}

func (d *Daemon) loadApprovals() (err error) {
	for _, kind := range d.config.Approve {
		if kind != ApproveCommands && kind != ApproveWrites && kind != ApproveHosts {
			return fmt.Errorf("%q cannot be approved; the choices are commands, writes and hosts", kind)
		}
	}
	d.approvals.timeout = cmp.Or(d.config.ApprovalTimeout, defaultApprovalTimeout)
	// An answer meant for an earlier daemon's question must not fit one of ours.
	d.approvals.next = 1000 + rand.Int64N(8000)
	d.approvals.always, err = d.session.Allowed()
	return err
}

// Approvals returns what waits for the owner, the oldest first.
func (d *Daemon) Approvals() []Approval {
	d.approvals.mu.Lock()
	defer d.approvals.mu.Unlock()
	waiting := make([]Approval, len(d.approvals.waiting))
	for i, q := range d.approvals.waiting {
		waiting[i] = q.Approval
	}
	return waiting
}

// Decide answers the approval with the given ID.
func (d *Daemon) Decide(id int64, decision Decision) error {
	a := &d.approvals
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.waiting, func(q *question) bool { return q.ID == id })
	if i < 0 {
		return errors.New("that is no longer waiting: it was answered, canceled or timed out")
	}
	key, always := a.waiting[i].key, decision.Allow && decision.Always
	if always {
		keys := append(slices.Clone(a.always), key)
		if err := d.session.SaveAllowed(keys); err != nil {
			return err
		}
		a.always = keys
	}
	a.waiting = slices.DeleteFunc(a.waiting, func(q *question) bool {
		answered := q.ID == id || (always && q.key == key)
		if answered {
			q.answer <- decision
		}
		return answered
	})
	return nil
}

// ask waits for the owner, and returns nil if they allow it.
func (d *Daemon) ask(ctx context.Context, q *question) (err error) {
	a := &d.approvals
	q.answer, q.Expires = make(chan Decision, 1), time.Now().Add(a.timeout)
	a.mu.Lock()
	if slices.Contains(a.always, q.key) {
		a.mu.Unlock()
		return nil
	}
	a.next++
	q.ID, a.waiting = a.next, append(a.waiting, q)
	a.mu.Unlock()
	if q.Kind == ApproveHosts || q.Op == protocol.OpProcWrite {
		defer d.gate.stopClock()() // a running command waits for this answer
	}
	event := Event{Kind: EventApproval, Approval: q.ID, Request: q.Request, Op: q.Op, Subject: q.Subject}
	d.emit(event)

	expired := time.NewTimer(a.timeout)
	defer expired.Stop()
	event.Kind, event.Message = EventDecision, "allowed once"
	select {
	case decision := <-q.answer:
		if !decision.Allow {
			err = protocol.Errorf(protocol.Denied, "the owner denied this: %s", cut(cmp.Or(decision.Reason, "no reason was given"), protocol.MaxPath))
		} else if decision.Always {
			event.Message = "allowed always, for " + q.Scope
		}
	case <-expired.C:
		err = protocol.Errorf(protocol.Denied, "the owner did not answer within %v, so this did not run; ask again when they are there", a.timeout)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	a.mu.Lock()
	a.waiting = slices.DeleteFunc(a.waiting, func(other *question) bool { return other == q })
	a.mu.Unlock()
	if err != nil {
		failure := explain(&protocol.Request{}, err)
		event.Error, event.Message = failure.Code, failure.Message
	}
	d.emit(event)
	return err
}

func (d *Daemon) approveHost(ctx context.Context, host string) error {
	q := &question{Approval: Approval{Kind: ApproveHosts, Subject: host}}
	q.covers("this host and port")
	return d.ask(ctx, q)
}
