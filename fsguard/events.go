//go:build linux

package fsguard

import "sync"

// maxQueuedRefusals is how far the handler may fall behind before refusals are dropped.
const maxQueuedRefusals = 256

// eventQueue delivers events in order, on a goroutine that lives only while there
// are some, so that senders may hold locks.
type eventQueue struct {
	handle  func(Event)
	workers sync.WaitGroup

	mu      sync.Mutex
	queue   []Event
	working bool
	closed  bool
}

func (q *eventQueue) send(event Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.handle == nil || q.closed || event.Refused != "" && len(q.queue) >= maxQueuedRefusals {
		return
	}
	q.queue = append(q.queue, event)
	if !q.working {
		q.working = true
		q.workers.Go(q.work)
	}
}

func (q *eventQueue) work() {
	for working := true; working; {
		q.mu.Lock()
		batch := q.queue
		working = len(batch) > 0
		q.queue, q.working = nil, working
		q.mu.Unlock()
		for _, event := range batch {
			q.handle(event)
		}
	}
}

// close returns once every event has been delivered.
func (q *eventQueue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.workers.Wait()
}
