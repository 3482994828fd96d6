//go:build linux

package ownercmd

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// A stalled terminal can fall this far behind before events are skipped. Waiting
// for it would stall the agent.
const (
	queuedEvents = 8192
	queuedBytes  = 16 << 20
)

// printPause lets events gather, so that a run of requests does not wake the printer for each.
const printPause = 20 * time.Millisecond

// printer shows the banner of `up`, and then the daemon's events.
type printer struct {
	out     io.Writer
	json    bool
	banner  ready
	events  chan daemon.Event
	bytes   atomic.Int64
	skipped atomic.Int64
	// printing is held for each write.
	printing sync.Mutex
	// approvals gets a signal once an approval has been announced.
	approvals chan struct{}
	// stop is closed by close, and done by the goroutine that start began.
	stop, done chan struct{}
}

func newPrinter(out io.Writer, json bool) *printer {
	return &printer{
		out: out, json: json, events: make(chan daemon.Event, queuedEvents),
		approvals: make(chan struct{}, 1), stop: make(chan struct{}),
	}
}

func (p *printer) add(event daemon.Event) {
	if event.Minor() {
		return
	}
	if p.bytes.Add(sizeOf(event)) <= queuedBytes {
		select {
		case p.events <- event:
			return
		default:
		}
	}
	p.bytes.Add(-sizeOf(event))
	p.skipped.Add(1)
	p.announced(event)
}

func sizeOf(event daemon.Event) int64 {
	size := len(event.Subject) + len(event.Message)
	for _, path := range slices.Concat(event.Changed, event.Held, event.Conflicts) {
		size += len(path)
	}
	return int64(size)
}

func (p *printer) announced(event daemon.Event) {
	if event.Kind == daemon.EventApproval {
		select {
		case p.approvals <- struct{}{}:
		default:
		}
	}
}

// screen returns a lock that keeps events off the terminal while a question is on it.
// If events go to a file or a pipe, the lock holds nothing back.
func (p *printer) screen() sync.Locker {
	if p.json || !isTerminal(p.out) {
		return new(sync.Mutex)
	}
	return &p.printing
}

func (p *printer) warn(message string) {
	p.add(warningEvent(message))
}

func warningEvent(message string) daemon.Event {
	return daemon.Event{Kind: daemon.EventWarning, Time: time.Now(), Message: safetext.WithoutPairings(message)}
}

func (p *printer) start(r ready) {
	p.banner = r
	if p.json {
		r.printJSON(p.out)
	} else {
		r.printText(p.out)
	}
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		for stopped := false; !stopped || len(p.events) > 0; {
			select {
			case <-p.stop:
				stopped = true
			case event := <-p.events:
				p.printFrom(event)
				if len(p.events) == 0 {
					time.Sleep(printPause)
				}
			}
		}
	}()
}

// printFrom prints an event and those queued behind it, in one write.
func (p *printer) printFrom(first daemon.Event) {
	events := []daemon.Event{first}
	for range len(p.events) {
		events = append(events, <-p.events)
	}
	var text bytes.Buffer
	colours := paletteFor(p.out)
	for _, event := range events {
		if p.json {
			_ = printJSON(&text, event) // an event holds nothing that JSON refuses
		} else if line := describeEvent(event, colours); line != "" {
			fmt.Fprintln(&text, colours.paint(faint, event.Time.Format(time.TimeOnly)), line)
		}
		if event.Kind == daemon.EventRevoked {
			p.printNewPairing(&text)
		}
	}
	p.printing.Lock()
	_, _ = text.WriteTo(p.out) // nobody is reading if this fails
	p.printing.Unlock()
	for _, event := range events {
		p.bytes.Add(-sizeOf(event))
		p.announced(event)
	}
	if n := p.skipped.Load(); n > 0 && len(p.events) == 0 {
		p.skipped.Add(-n)
		p.warn(count(int(n), "event") + " not shown, because this output was not being read")
	}
}

// printNewPairing follows a revoke where the banner has shown the pairing that no longer works.
func (p *printer) printNewPairing(out io.Writer) {
	if p.json || p.banner.noSecrets || p.banner.connection.saved.Given {
		return
	}
	if pairing, err := p.banner.daemon.Pairing(); err == nil {
		fmt.Fprintf(out, "\nThe pairing above is dead. The new one:\n\n  export TOWLINE_PAIRING=%s\n\n", pairing)
	}
}

// close prints what is queued, unless the output has stalled.
func (p *printer) close() {
	close(p.stop)
	if p.done != nil {
		select {
		case <-p.done:
		case <-time.After(2 * time.Second):
		}
	}
}
