package channel

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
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
)

// plainCaller sends each request as one JSON broadcast, again and again until
// its result comes. The daemon's journal makes the repeats harmless.
type plainCaller struct {
	link.Beacon
	link.Meter
	membership *membership
	life       context.Context
	cancel     context.CancelFunc
	rejoined   chan struct{} // holds a signal after each join
	stopped    chan struct{}

	mu      sync.Mutex
	joined  bool
	waiting map[string]*plainCall // by id
	seekers int
	heard   time.Time // when a result last came
}

type plainCall struct {
	result chan *protocol.Result // holds one
	done   chan struct{}
}

func newPlainCaller(m *membership) *plainCaller {
	p := &plainCaller{
		membership: m, waiting: map[string]*plainCall{},
		rejoined: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	p.life, p.cancel = context.WithCancel(context.Background())
	go p.monitor()
	return p
}

// monitor says hello after each join, and during a silence that somebody is
// waiting through, since a slow command and an absent daemon look alike.
func (p *plainCaller) monitor() {
	defer close(p.stopped)
	for {
		select {
		case <-p.life.Done():
			return
		case <-p.rejoined:
			p.sayHello()
		case <-time.After(plainCheck):
			if p.waitingInSilence() {
				p.sayHello()
			}
		}
	}
}

func (p *plainCaller) waitingInSilence() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting)+p.seekers > 0 && time.Since(p.heard) >= plainCheck
}

// sayHello reports the daemon offline if neither this request nor any other is answered.
func (p *plainCaller) sayHello() {
	ctx, cancel := context.WithTimeout(p.life, plainSilence)
	defer cancel()
	_, _, err := p.Exchange(ctx, &protocol.Request{Type: protocol.OpHello, ID: rand.Text()})
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && p.joined && time.Since(p.heard) >= plainSilence {
		p.Set(link.ErrNoAnswer)
	}
}

// sharedRoom returns the largest message that both ends would send. The daemon knows only the plan that the server
// names, which may be less than the one that the user chose.
func (p *plainCaller) sharedRoom(binary bool) int {
	daemonPlan := planOf(*p.membership.joined.Load())
	return min(p.membership.account.currentPlan().plainRoom(binary), daemonPlan.plainRoom(binary))
}

// likelyRoom is sharedRoom on this channel, or less if the server has objected to that size.
func (p *plainCaller) likelyRoom() int {
	return min(p.sharedRoom(p.membership.binary()), p.membership.plainRoom())
}

func (p *plainCaller) Sizes() Sizes {
	const otherMembers = 2 << 10
	return Sizes{
		Safe: p.sharedRoom(false) / 8, // JSON can take six bytes for one
		File: base64.StdEncoding.DecodedLen(p.likelyRoom() - otherMembers),
	}
}

func (p *plainCaller) Exchange(ctx context.Context, original *protocol.Request) (*protocol.Result, bool, error) {
	req := qualified(original, original.Scope)
	data, err := encodeRequest(req, p.likelyRoom())
	if err != nil {
		return nil, false, err
	}
	call, err := p.enter(ctx, req.ID)
	if err != nil {
		return nil, false, err
	}
	defer p.leave(req.ID, call)
	sent := false
	for wait := plainFirstResend; ; wait = min(2*wait, plainMaxResend) {
		_, changed := p.Status()
		if p.isJoined() {
			// The room can shrink. A request with effects that has been sent may be running, so it is not failed.
			room := p.membership.plainRoom()
			if len(data) > room && (!sent || !req.HasEffects()) {
				return nil, sent, requestTooLarge(len(data), room)
			}
			sent = p.send(ctx, call, data) || sent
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

func requestTooLarge(size, room int) error {
	return protocol.Errorf(protocol.TooLarge,
		"the request has %d bytes and plain mode carries %d; send a large file in parts with fs.upload", size, room)
}

// send broadcasts a request in its turn, and reports false if by then there was no need to.
func (p *plainCaller) send(ctx context.Context, call *plainCall, data []byte) bool {
	p.membership.account.Wait(ctx, plainCost)
	if ctx.Err() != nil || len(call.result) > 0 {
		return false
	}
	p.count(len(data))
	_ = p.membership.channel.SendJSON(ctx, requestEvent, data) // a failure is one more loss
	return true
}

func (p *plainCaller) isJoined() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.joined
}

// qualified returns a copy of req whose ids include the scope. A plain result
// names only an id, and everyone on the channel sees it.
func qualified(original *protocol.Request, scope string) *protocol.Request {
	qualify := func(id string) string {
		if id == "" {
			return ""
		}
		sum := sha256.Sum256([]byte(scope + "\x00" + id))
		suffix := "@" + hex.EncodeToString(sum[:8])
		if len(id)+len(suffix) <= protocol.MaxName {
			return id + suffix
		}
		return hex.EncodeToString(sum[:])
	}
	req := *original
	req.ID = qualify(req.ID)
	req.Target = qualify(req.Target)
	req.Requests = slices.Clone(req.Requests)
	for i, step := range req.Requests {
		if step != nil && step.Target != "" {
			req.Requests[i] = new(*step)
			req.Requests[i].Target = qualify(step.Target)
		}
	}
	return &req
}

// enter waits until no other call has the id, and then claims its result.
func (p *plainCaller) enter(ctx context.Context, id string) (*plainCall, error) {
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

func (p *plainCaller) leave(id string, call *plainCall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.waiting, id)
	close(call.done)
}

func (p *plainCaller) count(bytes int) {
	p.Count(plainCost, bytes)
	p.membership.account.Count(plainCost, bytes)
}

func (p *plainCaller) receive(message realtime.Message) {
	if message.Event != resultEvent {
		return
	}
	result := new(protocol.Result)
	if err := result.UnmarshalJSON(message.Payload); err != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	call := p.waiting[result.ID]
	if call == nil || len(call.result) > 0 {
		return
	}
	p.membership.account.Charge(plainCost)
	p.count(len(message.Payload))
	p.heard = time.Now()
	call.result <- result
	p.Set(nil)
}

func (p *plainCaller) up() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.joined = true
	select {
	case p.rejoined <- struct{}{}:
	default:
	}
}

func (p *plainCaller) down(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.joined = false
	if err != nil {
		p.Set(err)
	}
}

func (p *plainCaller) Seek() (release func()) {
	add := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.seekers += n
	}
	add(1)
	return func() { add(-1) }
}

func (p *plainCaller) Close() {
	p.stop()
	p.membership.channel.Close()
}

func (p *plainCaller) stop() {
	p.Set(link.ErrClosed)
	p.cancel()
	<-p.stopped
}
