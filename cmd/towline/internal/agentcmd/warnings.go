package agentcmd

import (
	"io"
	"time"
)

// warningPrinter prints warnings without making their sender wait, since stderr may
// be a pipe that nobody reads. If its queue is full, a warning is only in the audit log.
type warningPrinter struct {
	queue chan string
	// finish closes stop, and the printing goroutine closes done.
	stop, done chan struct{}
}

func startWarningPrinter(out io.Writer) *warningPrinter {
	p := &warningPrinter{queue: make(chan string, 256), stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		for stopped := false; !stopped || len(p.queue) > 0; {
			select {
			case warning := <-p.queue:
				note(out, "warning: %s", warning)
			case <-p.stop:
				stopped = true
			}
		}
	}()
	return p
}

func (p *warningPrinter) add(warning string) {
	select {
	case p.queue <- warning:
	default:
	}
}

// finish prints what is queued, unless the output has stalled.
func (p *warningPrinter) finish() {
	close(p.stop)
	select {
	case <-p.done:
	case <-time.After(time.Second):
	}
}
