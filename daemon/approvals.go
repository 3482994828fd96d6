//go:build linux

package daemon

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

const defaultApprovalTimeout = 10 * time.Minute

func (d *Daemon) openApprovals() (err error) {
	if err := checkApprovals(d.config.Approve); err != nil {
		return err
	}
	d.approvals, err = approvals.Open(d.session, &d.gate, cmp.Or(d.config.ApprovalTimeout, defaultApprovalTimeout))
	return err
}

func checkApprovals(kinds []ApprovalKind) error {
	for _, kind := range kinds {
		if kind != ApproveCommands && kind != ApproveWrites && kind != ApproveHosts {
			return fmt.Errorf("%q cannot be approved; the choices are commands, writes and hosts", kind)
		}
	}
	return nil
}

// Approvals returns what waits for the owner, the oldest first.
func (d *Daemon) Approvals() []Approval {
	waiting := []Approval{}
	for _, q := range d.approvals.Waiting() {
		approval := Approval{
			ID: q.ID, Kind: ApprovalKind(q.Kind), Request: q.Request, Op: q.Op, Subject: q.Subject,
			Scope: q.Scope, Expires: q.Expires,
		}
		for _, detail := range q.Details {
			approval.Details = append(approval.Details, Detail(detail))
		}
		waiting = append(waiting, approval)
	}
	return waiting
}

// Decide answers the approval with the given ID.
func (d *Daemon) Decide(id int64, decision Decision) error {
	answer := approvals.Answer{Always: decision.Always, Run: decision.Run, Refused: !decision.Allow}
	if !decision.Allow {
		reason := family.Cut(cmp.Or(decision.Reason, "no reason was given"), protocol.MaxPath)
		answer.Err = protocol.Errorf(protocol.Denied, "the owner denied this: %s", reason)
	}
	return d.approvals.Decide(id, answer)
}

// approve returns once the owner has allowed the request, if they asked to see
// its kind. It returns what they were shown, or nil.
func (d *Daemon) approve(ctx context.Context, c *family.Call, handler family.Handler) (*approvals.Question, error) {
	kind, asked := approvals.KindOf(ops.Of(c.Type), d.current().Approve)
	if !asked {
		return nil, nil
	}
	// The owner should not be troubled with what is bound to fail.
	if err := d.checkFolder(handler); err != nil {
		return nil, err
	}
	q := &approvals.Question{Kind: kind, Request: c.Number, Op: c.Type, Subject: c.Subject()}
	var err error
	if handler.Describe != nil {
		err = handler.Describe(ctx, c, q)
	} else {
		err = q.ShowWhole(*c.Request)
	}
	if err != nil || q.Needless {
		return nil, err
	}
	return q, d.ask(ctx, q)
}

func (d *Daemon) approveHost(ctx context.Context, host string) error {
	q := &approvals.Question{Kind: approvals.Hosts, Subject: host}
	q.Covers("this host and port")
	return d.ask(ctx, q)
}

// ask waits for the owner, and returns nil if they allow it.
func (d *Daemon) ask(ctx context.Context, q *approvals.Question) error { return d.answerTo(ctx, q).Err }

func (d *Daemon) answerTo(ctx context.Context, q *approvals.Question) approvals.Answer {
	wait := d.approvals.Ask(q)
	if wait == nil {
		return approvals.Answer{Always: true}
	}
	defer clock.Asking(ctx)()
	event := Event{Kind: EventApproval, Approval: q.ID, Request: q.Request, Op: q.Op, Subject: q.Subject}
	d.emit(event)

	answer := wait(ctx)
	event.Kind = EventDecision
	switch {
	case answer.Err != nil:
		failure := family.Explain(&protocol.Request{}, answer.Err)
		event.Error = failure.Code
		event.Message = failure.Message
	case answer.Always:
		event.Message = "allowed always, for " + q.Scope
	case answer.Run:
		event.Message = "allowed for this run"
	default:
		event.Message = "allowed once"
	}
	d.emit(event)
	return answer
}
