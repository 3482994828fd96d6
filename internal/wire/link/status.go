package link

import "sync"

// Status says whether a round trip to the server works. With neither field set,
// the first is still under way.
type Status struct {
	Online bool
	Err    error
}

// Beacon publishes a Status. Its zero value is ready, and safe for concurrent use.
type Beacon struct {
	mu      sync.Mutex
	status  Status
	changed chan struct{}
}

// Status returns the status, and a channel that is closed when it changes.
func (b *Beacon) Status() (Status, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.status, b.changed
}

// Set publishes online for a nil err, and otherwise why not. ErrClosed is final.
func (b *Beacon) Set(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := (Status{err == nil, err})
	if status != b.status && b.status.Err != ErrClosed {
		b.status = status
		if b.changed != nil {
			close(b.changed)
			b.changed = nil
		}
	}
}
