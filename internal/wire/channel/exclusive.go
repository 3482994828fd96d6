package channel

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
)

// ErrPairingInUse is the last state of an exclusive listener that has found another daemon on its pairing.
var ErrPairingInUse = errors.New("another folder is already shared with this pairing, so this one is not; " +
	"get a new pairing for it from the agent's server, or stop the other and run `towline up` again")

// How long a listener waits for another daemon's answer before it first serves. A later answer counts too.
const (
	rivalPatience         = time.Second
	rivalPatienceLoopback = 200 * time.Millisecond
)

// exclusive stands between a channel and the server of a listener that must be its pairing's only one. Were
// there two, the agent would work in whichever folder answered its latest handshake first.
//
// It probes at every join, and gives way for good if it is answered. Only the first join waits for the answer.
type exclusive struct {
	path     *path
	onState  func(realtime.State)
	patience time.Duration
	topic    string
	secret   atomic.Pointer[pairing.Secret]

	probes  atomic.Pointer[[2]*link.Probe]
	serving atomic.Bool
	// states carries the channel's to run. answered is raised when a probe is.
	states   chan realtime.State
	answered chan struct{}
	life     context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func newExclusive(to *path, p pairing.Pairing, onState func(realtime.State)) *exclusive {
	e := &exclusive{
		path: to, onState: onState, patience: rivalPatience, topic: p.Topic(),
		states: make(chan realtime.State), answered: make(chan struct{}, 1),
	}
	if p.Loopback() {
		e.patience = rivalPatienceLoopback
	}
	e.secret.Store(&p.Secret)
	e.life, e.stop = context.WithCancel(context.Background())
	e.running.Go(e.run)
	return e
}

// The states come through report instead, so that run can hold one back.
func (e *exclusive) up()        {}
func (e *exclusive) down(error) {}

func (e *exclusive) report(state realtime.State) {
	select {
	case e.states <- state:
	case <-e.life.Done():
	}
}

func (e *exclusive) run() {
	defer e.stop()
	var joined realtime.State
	var waited <-chan time.Time
	var probes [2]*link.Probe
	for {
		select {
		case state := <-e.states:
			waited = nil
			if state.Joined {
				identity := link.Identity{Topic: e.topic, Secret: *e.secret.Load()}
				probes = [2]*link.Probe{link.NewProbe(identity), link.NewProbe(identity)}
				e.probes.Store(new(probes))
				e.send(probes[0])
				joined, waited = state, time.After(e.patience)
			}
			if !state.Joined || e.serving.Load() {
				e.pass(state)
			}
		case <-waited:
			wasServing := e.serving.Swap(true)
			if !wasServing {
				e.pass(joined)
			}
			// The first may have been lost, or have met a daemon that was waiting too.
			e.send(probes[1])
		case <-e.answered:
			e.serving.Store(false)
			if server, ok := e.path.endpoint.(*link.Server); ok {
				server.ResetDirect() // and no further offer gets through
			}
			e.pass(realtime.State{Err: ErrPairingInUse})
			return
		case <-e.life.Done():
			return
		}
	}
}

func (e *exclusive) pass(state realtime.State) {
	if e.onState != nil {
		e.onState(state)
	}
	if state.Joined {
		e.path.up()
	} else {
		e.path.down(state.Err)
	}
}

func (e *exclusive) send(probe *link.Probe) {
	packet, err := probe.Packet()
	if err == nil {
		_ = e.path.Send(e.life, packet, false) // the next join probes again
	}
}

func (e *exclusive) receive(message realtime.Message) {
	packet := packetIn(message)
	if probes := e.probes.Load(); probes != nil {
		for _, probe := range probes {
			if probe.Answered(packet) {
				select {
				case e.answered <- struct{}{}:
				default:
				}
			}
			if probe.Owns(packet) {
				return
			}
		}
	}
	if packet != nil && e.serving.Load() {
		e.path.endpoint.Receive(e.path, packet)
	}
}

func (e *exclusive) close() {
	e.stop()
	e.running.Wait()
}
