//go:build linux

package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/daemon/internal/clock"
)

// requests are the running requests, so that the owner can stop them.
type requests struct {
	// count is the number of the latest request.
	count      atomic.Int64
	unlabelled unlabelled

	mu      sync.Mutex
	running map[int64]runningRequest
}

type runningRequest struct {
	cancel context.CancelCauseFunc
	wait   *clock.Wait
	// ended is closed by remove.
	ended chan struct{}
}

func (r *requests) add(cancel context.CancelCauseFunc, wait *clock.Wait) (number int64) {
	number = r.count.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		r.running = map[int64]runningRequest{}
	}
	r.running[number] = runningRequest{cancel, wait, make(chan struct{})}
	return number
}

func (r *requests) remove(number int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.running[number].ended)
	delete(r.running, number)
}

// Waiting returns the numbers of the requests that wait for the owner's answer, in order. Among
// them is a command that has started, and whose connection to a host waits.
func (d *Daemon) Waiting() []int64 {
	d.requests.mu.Lock()
	defer d.requests.mu.Unlock()
	var numbers []int64
	for number, request := range d.requests.running {
		if request.wait.Asking() {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// cancel reports whether the request was running.
func (r *requests) cancel(number int64, cause error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	request, found := r.running[number]
	if found {
		request.cancel(cause)
	}
	return found
}

// cancelAll cancels every running request, and returns a function that waits for them to end.
func (r *requests) cancelAll(cause error) (wait func(patience time.Duration) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	canceled := slices.Collect(maps.Values(r.running))
	for _, request := range canceled {
		request.cancel(cause)
	}
	return func(patience time.Duration) error {
		expired := time.After(patience)
		for _, request := range canceled {
			select {
			case <-request.ended:
			case <-expired:
				return fmt.Errorf("a canceled request was still running after %v", patience)
			}
		}
		return nil
	}
}
