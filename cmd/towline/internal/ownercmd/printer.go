//go:build linux

package ownercmd

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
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
	if event.Routine && event.Error == "" {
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

// describeEvent returns an event as one line, or "" if another says it all.
func describeEvent(e daemon.Event, colours palette) string {
	const subjectWidth = 160
	subject := safetext.Short(e.Subject, subjectWidth)
	request := fmt.Sprintf("#%-3d %-11s %s", e.Request, safetext.Short(e.Op, 40), subject)
	message := safetext.Line(e.Message)
	switch e.Kind {
	case daemon.EventRequest:
		// Only a command runs long enough to need a line before its result.
		if ops.Of(e.Op).Lasts {
			return colours.paint(cyan, "▸ ") + request
		}
	case daemon.EventResult:
		mark, outcome := colours.paint(green, "✓ "), []string{took(e.Seconds)}
		if e.ExitCode != nil && *e.ExitCode != 0 {
			mark, outcome = colours.paint(yellow, "! "), append(outcome, fmt.Sprint("exit ", *e.ExitCode))
		}
		if e.Error != "" {
			mark, outcome = colours.paint(red, "✗ "), append(outcome, string(e.Error))
		}
		outcome = append(outcome, describeEffects(e.Effects)...)
		switch e.Error {
		case "", protocol.BadRequest, protocol.Internal, protocol.Unavailable: // any other code says enough
			outcome = append(outcome, safetext.Short(e.Message, 400))
		}
		return mark + request + "  " + colours.paint(faint, joined(outcome))
	case daemon.EventChanges:
		return "• " + e.Op + ": " + joined(append(describeEffects(e.Effects), message))
	case daemon.EventRefused:
		return colours.paint(red, "✗ ") + "the rules kept a command from " + subject
	case daemon.EventWarning:
		return colours.paint(bold+";"+yellow, "warning: ") + colours.paint(yellow, message)
	case daemon.EventOnline:
		return colours.paint(green, "● ") + "online"
	case daemon.EventOffline:
		return colours.paint(yellow, "○ ") + "offline, and trying again: " + message
	case daemon.EventApproval:
		what := cmp.Or(e.Op, "host")
		return colours.paint(yellow, "? ") + fmt.Sprintf("approval %d waits for you: %s %s", e.Approval, what, subject)
	case daemon.EventDecision:
		return fmt.Sprintf("• approval %d: %s", e.Approval, message)
	case daemon.EventKilled:
		return "• you killed " + subject
	case daemon.EventRevoked:
		return "• the pairing was revoked"
	case daemon.EventUnpaired:
		return "• the agent's server ended the pairing, so sharing stops"
	default:
		return "• " + joined([]string{string(e.Kind), subject, message})
	}
	return ""
}

func describeEffects(e protocol.Effects) (parts []string) {
	e.Changes = strings.ReplaceAll(e.Changes, "_", " ")
	switch {
	case e.ChangedCount > 3:
		parts = append(parts, e.Changes+" "+count(e.ChangedCount, "path"))
	case e.ChangedCount > 0:
		parts = append(parts, e.Changes+" "+some(e.Changed, 3))
	}
	if len(e.Held) > 0 {
		parts = append(parts, "held for towline apply: "+some(e.Held, 3))
	}
	if len(e.Conflicts) > 0 {
		parts = append(parts, "you changed "+some(e.Conflicts, 3)+" too; see towline diff --conflicts")
	}
	return parts
}

func joined(parts []string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func took(seconds float64) string {
	if seconds < 1 {
		return fmt.Sprintf("%.1f ms", seconds*1000)
	}
	return fmt.Sprintf("%.1f s", seconds)
}
