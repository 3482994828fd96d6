package agentlink

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

const (
	plainFirstResend = time.Second
	plainMaxResend   = 15 * time.Second
	plainSilence     = 5 * time.Second
	plainCheck       = 10 * time.Second
	plainCost        = 2 // a broadcast and its delivery
)

// plainCarrier sends each request as one JSON broadcast, again and again until
// its result comes. The daemon's journal makes the repeats harmless.
type plainCarrier struct {
	link.Beacon
	link.Meter
	budget  *link.Budget
	account link.Account
	payload link.PayloadCap
	life    context.Context
	stop    context.CancelFunc
	joined  chan struct{} // holds a signal after each join
	stopped chan struct{}

	mu      sync.Mutex
	channel link.Channel // nil while down
	binary  bool
	waiting map[string]*plainCall
	seekers int
	heard   time.Time
}

type plainCall struct {
	result chan *protocol.Result // holds one
	done   chan struct{}
}

func newPlainCarrier(budget *link.Budget) *plainCarrier {
	p := &plainCarrier{
		budget: budget, waiting: map[string]*plainCall{}, binary: true,
		joined: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	p.life, p.stop = context.WithCancel(context.Background())
	go p.monitor()
	return p
}

// monitor says hello after each join, and during a silence that somebody is
// waiting through, since a slow command and an absent daemon look alike.
func (p *plainCarrier) monitor() {
	defer close(p.stopped)
	for {
		select {
		case <-p.life.Done():
			return
		case <-p.joined:
		case <-time.After(plainCheck):
			p.mu.Lock()
			wanted := len(p.waiting)+p.seekers > 0 && time.Since(p.heard) >= plainCheck
			p.mu.Unlock()
			if !wanted {
				continue
			}
		}
		ctx, cancel := context.WithTimeout(p.life, plainSilence)
		_, _, err := p.exchange(ctx, &protocol.Request{Type: protocol.OpHello, ID: rand.Text()})
		cancel()
		p.mu.Lock()
		if err != nil && p.channel != nil && time.Since(p.heard) >= plainSilence {
			p.Set(link.ErrNoAnswer)
		}
		p.mu.Unlock()
	}
}

func (p *plainCarrier) exchange(ctx context.Context, original *protocol.Request) (_ *protocol.Result, sent bool, _ error) {
	req := qualified(original, original.Scope)
	data, err := req.MarshalJSON()
	if err != nil {
		return nil, false, err
	}
	call, err := p.enter(ctx, req.ID)
	if err != nil {
		return nil, false, err
	}
	defer p.leave(req.ID, call)
	for wait := plainFirstResend; ; wait = min(2*wait, plainMaxResend) {
		_, changed := p.Status()
		p.mu.Lock()
		channel, room := p.channel, p.payload.Apply(p.budget.Plan().PlainRoom(p.binary))
		p.mu.Unlock()
		if channel != nil && len(data) > room && !sent {
			return nil, false, protocol.Errorf(protocol.TooLarge, "the request has %d bytes and plain mode carries %d; send a large file in parts with fs.upload", len(data), room)
		}
		if channel != nil {
			if p.budget.Wait(ctx, plainCost); ctx.Err() == nil && len(call.result) == 0 {
				sent = true
				p.count(len(data))
				_ = channel.SendJSON(ctx, link.PlainRequest, data) // a failure is one more loss
			}
		}
		select {
		case result := <-call.result:
			result.ID = original.ID
			return result, true, nil
		case <-time.After(wait):
		case <-changed:
		case <-ctx.Done():
			return nil, sent, ctx.Err()
		case <-p.life.Done():
			return nil, sent, link.ErrClosed
		}
	}
}

// qualified returns a copy of req whose ids include the scope. A plain result
// names only an id, and everyone on the channel sees it.
func qualified(original *protocol.Request, scope string) *protocol.Request {
	qualify := func(id string) string {
		if id == "" {
			return ""
		}
		sum := sha256.Sum256([]byte(scope + "\x00" + id))
		if suffix := "@" + hex.EncodeToString(sum[:8]); len(id)+len(suffix) <= protocol.MaxName {
			return id + suffix
		}
		return hex.EncodeToString(sum[:])
	}
	req := *original
	req.ID, req.Target, req.Requests = qualify(req.ID), qualify(req.Target), slices.Clone(req.Requests)
	for i, step := range req.Requests {
		if step != nil && step.Target != "" {
			req.Requests[i] = new(*step)
			req.Requests[i].Target = qualify(step.Target)
		}
	}
	return &req
}

// enter waits until no other call has the id, and then claims its result.
func (p *plainCarrier) enter(ctx context.Context, id string) (*plainCall, error) {
	call := &plainCall{result: make(chan *protocol.Result, 1), done: make(chan struct{})}
	for {
		p.mu.Lock()
		other := p.waiting[id]
		if other == nil {
			p.waiting[id] = call
			p.mu.Unlock()
			return call, nil
		}
		p.mu.Unlock()
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *plainCarrier) leave(id string, call *plainCall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.waiting, id)
	close(call.done)
}

func (p *plainCarrier) count(bytes int) {
	p.Count(plainCost, bytes)
	p.budget.Count(plainCost, bytes)
}

func (p *plainCarrier) Receive(message realtime.Message) {
	result := new(protocol.Result)
	if message.Event != link.PlainResult || result.UnmarshalJSON(message.Payload) != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	call := p.waiting[result.ID]
	if call == nil || len(call.result) > 0 {
		return
	}
	p.budget.Charge(&p.account, plainCost)
	p.count(len(message.Payload))
	p.heard = time.Now()
	call.result <- result
	p.Set(nil)
}

func (p *plainCarrier) Up(channel link.Channel, binary bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.channel, p.binary = channel, binary
	select {
	case p.joined <- struct{}{}:
	default:
	}
}

func (p *plainCarrier) Down(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.channel = nil; err != nil {
		p.Set(err)
	}
}

func (p *plainCarrier) Shrink() { p.payload.Shrink() }

func (p *plainCarrier) Seek() (release func()) {
	add := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.seekers += n
	}
	add(1)
	return func() { add(-1) }
}

func (p *plainCarrier) Close() {
	p.Set(link.ErrClosed)
	p.stop()
	<-p.stopped
}
