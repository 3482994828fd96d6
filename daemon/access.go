//go:build linux

package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/access"
	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// maxReason is how much of the agent's reason the owner is shown.
const maxReason = 1000

// accessFamily answers access.request.
type accessFamily struct {
	*Daemon
	ration access.Ration
}

// Register must come after that of the other families, whose handlers it wraps.
func (f *accessFamily) Register(handlers family.Handlers) {
	for name, handler := range handlers {
		handler.Run = f.spending(f.advising(handler.Run))
		handlers[name] = handler
	}
	handlers[protocol.OpAccessRequest] = family.Handler{Run: f.request}
}

// Stop ends the grants, which were the pairing's. A daemon that closes keeps those that last.
func (f *accessFamily) Stop(error) error {
	return f.changeGrants(func([]*grant) []*grant { return nil })
}

// roots returns the absolute paths at which the agent sees the workspace.
func (d *Daemon) roots() []string {
	return append([]string{d.session.Folder, protocol.Workspace}, d.config.Sandbox.Aliases...)
}

// refusedOutput matches how programs report a file that they may not use. The kernel refuses
// by the mode that the rules give a file, so the daemon hears nothing of it.
var refusedOutput = lazy.Regexp(`(?i)permission denied|\bEACCES\b`)

// advising wraps a handler, so that what the rules refuse names the way to ask. The sandbox does so for hosts.
func (f *accessFamily) advising(
	run func(context.Context, *family.Call) error,
) func(context.Context, *family.Call) error {
	return func(ctx context.Context, c *family.Call) error {
		err := run(ctx, c)
		if !f.current().AccessRequests {
			return err
		}
		res := c.Result
		failed := c.Type == protocol.OpExec && res.ExitCode != nil && *res.ExitCode != 0
		if failed && (refusedOutput().Match(res.Stderr) || refusedOutput().Match(res.Stdout)) {
			c.Notice("If the owner's rules refused a path in the workspace, request_access can ask them for it.")
		}
		_, explained := errors.AsType[*protocol.Error](err)
		if explained || c.Path == "" || !errors.Is(err, fs.ErrPermission) {
			return err
		}
		failure := family.Explain(c.Request, err)
		if strings.HasSuffix(failure.Message, "ask the owner for access") {
			failure.Message += " with request_access"
		}
		return failure
	}
}

func (f *accessFamily) request(ctx context.Context, c *family.Call) error {
	if !f.current().AccessRequests {
		return protocol.Errorf(protocol.Denied, "this owner takes no requests for access; tell the user what you need")
	}
	want, err := access.Wanted(c.Request, f.roots())
	if err != nil {
		return err
	}
	if f.allows(want) {
		c.Result.Granted = "already"
		c.Notice("The owner's settings allow this already, so they were not asked.")
		return nil
	}
	if err := f.checkGrantable(want); err != nil {
		return err
	}
	ended, err := f.ration.Take(want)
	if err != nil {
		return err
	}
	answer := f.answerTo(ctx, f.question(c, want))
	ended(answer.Refused)
	if answer.Err != nil {
		return answer.Err
	}

	g := &grant{Grant: want, lasts: grantedOnce}
	if answer.Always {
		g.lasts = grantedAlways
	} else if answer.Run {
		g.lasts = grantedForRun
	}
	err = f.addGrant(ctx, g)
	if errors.Is(err, context.Canceled) {
		return err
	}
	if err != nil {
		f.warn(fmt.Sprintf("What you granted (%s) could not be put in force: %v.", access.Describe(want), err))
		return protocol.Errorf(protocol.Unavailable, "the owner allowed it, but it failed: %v", err)
	}
	c.Result.Granted = g.lasts
	return nil
}

// allows reports whether the agent has what it wants, for more than one use.
func (f *accessFamily) allows(want session.Grant) bool {
	now := f.inForce.Load()
	if slices.ContainsFunc(now.grants, func(g *grant) bool { return g.Grant == want && g.lasts == grantedOnce }) {
		return false
	}
	if want.Path != "" {
		return judge(f.workspace.Rules(), want.Path).Level >= want.Level
	}
	box := f.sandboxConfigUnder(now)
	return box.Network == runtime.NetworkHost ||
		slices.Contains(box.AllowHosts, want.Host) || slices.Contains(box.HostPorts, want.Port)
}

// checkGrantable spares the owner a question to which yes would make no difference.
func (f *accessFamily) checkGrantable(want session.Grant) error {
	if want.Path != "" {
		if judge(f.workspace.Rules().Granting(want.Path, want.Level, ""), want.Path).Level < want.Level {
			return protocol.Errorf(protocol.Denied, "no grant can give that, so the owner was not asked")
		}
		return nil
	}
	if want.Host == "" {
		return nil
	}
	if err := (runtime.Config{AllowHosts: []string{want.Host}}).Validate(); err != nil {
		return protocol.Errorf(protocol.BadRequest, "%v", err)
	}
	return nil
}

func (f *accessFamily) question(c *family.Call, want session.Grant) *approvals.Question {
	q := &approvals.Question{Kind: approvals.Access, Request: c.Number, Op: c.Type, Subject: access.Describe(want)}
	q.Add("reason", family.Cut(c.Reason, maxReason))
	switch {
	case want.Path != "":
		q.Scope = "this path and all in it, except what a rule limits by a name further down"
		now := judge(f.workspace.Rules(), want.Path)
		q.Add("level now", fmt.Sprint(now.Level, ", ", now.Reason))
	case want.Port != 0:
		q.Scope = "whatever listens on this port of your machine"
	case isAddress(want.Host):
		q.Scope = "this address, which may be on your machine or your own network"
	default:
		q.Scope = "this host, to which the agent can send all that it can read"
	}
	return q
}

// judge explains a path as a file or as a directory, whichever gets less.
// To look at it would disclose whether it exists.
func judge(set *rules.Set, path string) rules.Explanation {
	asFile, asDirectory := set.Explain(path, false), set.Explain(path, true)
	if asFile.Level < asDirectory.Level {
		return asFile
	}
	return asDirectory
}

func isAddress(target string) bool {
	host, _, err := net.SplitHostPort(target)
	if err != nil {
		host = strings.Trim(target, "[]")
	}
	_, err = netip.ParseAddr(host)
	return err == nil || strings.TrimSuffix(host, ".") == "localhost"
}
