package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline/internal/ownercmd"
	"github.com/towline-dev/towline/internal/state/guest"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

const (
	// lockPatience bounds the wait for a session that is starting, stopping or held by an owner's command.
	lockPatience = 30 * time.Second
	// takerPatience is how long `towline up` gets to start the session that it has taken over.
	takerPatience = 5 * time.Second
	joinRetry     = 50 * time.Millisecond
)

// useLocal joins the folder's session, which it starts if need be.
func (t *target) useLocal(cmd *cobra.Command, do func(context.Context, *agentlink.Client) error) error {
	options, given := t.upOptions(cmd)
	config, err := ownercmd.WishedConfig(t.local.folder, options)
	if err != nil {
		return err
	}
	place, err := session.Locate("", config.Folder, config.Name)
	if err != nil {
		return err
	}
	j := &joiner{
		place: place, wish: &guest.Wish{Terms: ownercmd.Terms(config), Firm: given},
		host: &hostOrders{Folder: t.local.folder, Options: options}, lasting: t.lasting,
	}
	return j.use(cmd, do)
}

// useCurrentFolder joins the running session of the shared folder that holds the current one.
func (t *target) useCurrentFolder(cmd *cobra.Command, do func(context.Context, *agentlink.Client) error) error {
	place, err := session.Find(".", t.local.name)
	if errors.Is(err, session.ErrNeverShared) {
		return fmt.Errorf("%w. In a folder that is being shared, none is needed", errNoPairing)
	}
	if err != nil {
		return err
	}
	j := &joiner{place: place}
	return j.use(cmd, do)
}

// upOptions returns the options of `up` that the command was given, and their names.
func (t *target) upOptions(cmd *cobra.Command) (options, given []string) {
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				options = append(options, "--"+name+"="+value)
				given = append(given, name)
			}
		}
	}
	add("name", t.local.name)
	add("preset", t.local.preset)
	add("commit", t.local.commit)
	add("rule", t.local.rules...)
	add("write", t.local.write...)
	for _, name := range networkOptions {
		add(name, givenValues(cmd, name)...)
	}
	return options, given
}

// joiner keeps a command joined to a session on this machine, through the session's restarts.
// It is an [agentlink.Handler].
type joiner struct {
	place session.Session
	wish  *guest.Wish
	// lasting means that it may start the session again, and not only at first.
	lasting bool
	printer *warningPrinter

	mu sync.Mutex
	// host is how to start the session. It is nil if the command may not.
	host *hostOrders
	conn *guest.Conn
	left bool
}

func (j *joiner) use(cmd *cobra.Command, do func(context.Context, *agentlink.Client) error) error {
	j.printer = startWarningPrinter(cmd.ErrOrStderr())
	defer j.printer.finish()
	if _, err := j.connection(cmd.Context()); err != nil {
		return err
	}
	client := agentlink.NewClient(j)
	err := do(cmd.Context(), client)
	client.Close()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.left = true
	leaveErr := j.conn.Leave()
	return cmp.Or(leaveErr, err)
}

// Do implements [agentlink.Handler].
func (j *joiner) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	conn, err := j.connection(ctx)
	if ctx.Err() != nil {
		return protocol.Failure(req.ID, protocol.Errorf(protocol.Canceled, "the request was canceled"))
	}
	if err != nil {
		return protocol.Failure(req.ID, protocol.Errorf(protocol.Unavailable, "the request did not run: %v", err))
	}
	return conn.Do(ctx, req)
}

// connection returns one that is open, joining again if the last has ended.
func (j *joiner) connection(ctx context.Context) (*guest.Conn, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.left {
		return nil, agentlink.ErrClosed
	}
	host, notBefore := j.host, time.Now()
	if j.conn != nil {
		why := j.conn.Err()
		if why == nil || why == guest.ErrRevoked {
			return j.conn, why
		}
		// Started from here, a session that had approvals would have nobody to ask.
		if why == guest.ErrStopped || !j.lasting || len(j.conn.Terms.Approvals) > 0 {
			host = nil
		}
		if host != nil {
			host.Resuming = true
		}
		if why == guest.ErrYielded {
			notBefore = notBefore.Add(takerPatience)
		}
	}
	conn, err := j.join(ctx, host, notBefore)
	if err != nil {
		return nil, err
	}
	if j.conn != nil {
		j.printer.add("the session was restarted: its shells and background processes are gone")
	}
	j.conn = conn
	return conn, nil
}

// join starts the session if none runs by notBefore, unless host is nil.
func (j *joiner) join(ctx context.Context, host *hostOrders, notBefore time.Time) (*guest.Conn, error) {
	began := time.Now()
	for {
		conn, err := guest.Dial(ctx, j.place, j.wish, j.printer.add)
		if !errors.Is(err, guest.ErrAbsent) {
			return conn, err
		}
		pid, running := owner.Process(j.place)
		switch {
		case running && takesNoGuests(ctx, j.place):
			return nil, fmt.Errorf("%w, by process %d, which is an older Towline or a program that embeds it, "+
				"and cannot be joined; use its pairing, or --name for a second session", session.ErrRunning, pid)
		case running && time.Since(began) > lockPatience:
			return nil, fmt.Errorf("%w, by process %d, which is stuck starting or stopping", session.ErrRunning, pid)
		case running, time.Now().Before(notBefore):
		case host == nil:
			return nil, fmt.Errorf("%s is not being shared; its owner can resume it with `towline up`", j.place.Folder)
		default:
			conn, err = startHost(ctx, *host, j.wish, j.printer.add)
			if !errors.Is(err, session.ErrRunning) || time.Since(began) > lockPatience {
				return conn, err
			}
		}
		select {
		case <-time.After(joinRetry):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// takesNoGuests reports whether a daemon answers without settings. Every daemon that opens a socket for
// guests has them, so this one is not merely starting or stopping.
func takesNoGuests(ctx context.Context, place session.Session) bool {
	reply, err := owner.Do(ctx, place, owner.Request{Verb: owner.Status})
	return err == nil && reply.Settings == nil
}
