//go:build linux

package guest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/channel"
	"github.com/towline-dev/towline/protocol"
)

// visit is one guest's stay.
type visit struct {
	*wire
	server *Server
	wish   *Wish
	life   context.Context
	end    context.CancelCauseFunc
	// news is raised when the server has a warning. passed counts those that the guest has had.
	news   chan struct{}
	passed int
	busy   sync.WaitGroup

	mu sync.Mutex
	// calls cancel the running requests, by their number.
	calls map[uint64]func()
	// told holds what the guest has heard of the session's terms.
	told []string
}

func (v *visit) serve() {
	_ = v.SetReadDeadline(time.Now().Add(talkPatience))
	err := v.greet()
	if err == nil {
		v.listen()
	}
	v.end(nil)
	_ = v.SetWriteDeadline(time.Now().Add(talkPatience))
	v.busy.Wait()

	last := v.server.depart(v)
	cause := context.Cause(v.life)
	switch {
	case err != nil:
		v.say(kindRefused, err.Error())
	case cause == ErrStopped:
		v.say(kindStopped, "")
	case cause == ErrYielded:
		v.say(kindYielded, "")
	case cause == ErrRevoked:
		v.say(kindRevoked, "")
	case last:
		return // the connection ends with the process
	default:
		v.passWarnings()
		v.say(kindBye, "")
	}
	v.Close()
}

func (v *visit) greet() error {
	f, err := v.receive()
	if err != nil {
		return err
	}
	var h hello
	if f.kind != kindHello || json.Unmarshal(f.body, &h) != nil || h.Version != version {
		return errors.New("the folder's session is run by another version of Towline; end it with `towline stop`")
	}
	if h.Stopping {
		v.server.endVisits(ErrStopped)
		return nil
	}
	if h.Taking {
		defer v.end(nil)
		return v.server.yield(v.life)
	}
	v.wish = h.Wish
	if err := v.checkTerms(); err != nil {
		return err
	}
	_ = v.SetReadDeadline(time.Time{})
	return v.sendJSON(kindWelcome, v.server.session.Terms())
}

// listen serves requests until the guest leaves or the visit is ended.
func (v *visit) listen() {
	stopWatching := context.AfterFunc(v.life, func() { _ = v.SetReadDeadline(time.Now()) })
	defer stopWatching()
	v.busy.Go(func() {
		for v.life.Err() == nil {
			v.passWarnings()
			select {
			case <-v.news:
			case <-v.life.Done():
			}
		}
	})
	for {
		f, err := v.receive()
		if err != nil || f.kind == kindLeave || v.life.Err() != nil {
			return
		}
		switch f.kind {
		case kindRequest:
			v.start(f)
		case kindCancel:
			v.cancel(f.call)
		}
	}
}

func (v *visit) passWarnings() {
	for _, warning := range v.server.warningsFrom(v.passed) {
		v.say(kindWarning, warning)
		v.passed++
	}
}

// checkTerms tells the guest, once, of each way in which the session has become looser than it wished.
func (v *visit) checkTerms() error {
	warnings, err := v.wish.judge(v.server.session.Terms())
	v.mu.Lock()
	warnings = missingFrom(v.told, warnings)
	v.told = slices.Concat(v.told, warnings)
	v.mu.Unlock()
	for _, warning := range warnings {
		v.say(kindWarning, warning)
	}
	return err
}

func (v *visit) start(f frame) {
	ctx, cancel := context.WithCancel(v.life)
	v.mu.Lock()
	v.calls[f.call] = cancel
	v.mu.Unlock()
	v.busy.Go(func() {
		defer v.cancel(f.call)
		req := new(protocol.Request)
		result := v.run(ctx, req, f.body)
		if v.life.Err() != nil {
			return // the guest learns why from the end of the visit
		}
		body, err := result.MarshalBinary()
		if err != nil {
			body, _ = channel.Unsendable(req, result, err).MarshalBinary()
		}
		// Once the guest has its result, the request must not keep the session from yielding.
		v.cancel(f.call)
		_ = v.send(frame{kind: kindResult, call: f.call, body: body}) // listen meets a failure too
	})
}

func (v *visit) run(ctx context.Context, req *protocol.Request, encoded []byte) *protocol.Result {
	if err := req.UnmarshalBinary(encoded); err != nil {
		return protocol.Failure(req.ID, err)
	}
	if req.Type == protocol.OpUnpair {
		return protocol.Failure(req.ID, protocol.Errorf(protocol.Denied, "a local agent has no pairing to end"))
	}
	if err := v.checkTerms(); err != nil {
		return protocol.Failure(req.ID, protocol.Errorf(protocol.Denied, "%v", err))
	}
	if v.wish == nil {
		ctx = context.WithValue(ctx, ownerKey{}, true)
	}
	return v.server.session.Do(ctx, req)
}

type ownerKey struct{}

// IsOwner reports whether a request is from the owner's own shell or forward, and so not from an agent.
func IsOwner(ctx context.Context) bool { return ctx.Value(ownerKey{}) != nil }

func (v *visit) hasCalls() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.calls) > 0
}

func (v *visit) cancel(call uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if cancel := v.calls[call]; cancel != nil {
		cancel()
		delete(v.calls, call)
	}
}
