package approvals

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// Store keeps the keys of what the owner always allows.
type Store interface {
	Allowed() ([]string, error)
	SaveAllowed(keys []string) error
}

// Answer is what a question got.
type Answer struct {
	// Err is nil if it was allowed.
	Err    error
	Always bool
}

// Queue holds the questions that wait. It is safe for concurrent use.
type Queue struct {
	store   Store
	timeout time.Duration

	mu      sync.Mutex
	lastID  int64
	waiting []*waiter
	always  []string
}

type waiter struct {
	Question
	// answer gets one value, from whoever takes the waiter off the queue.
	answer chan Answer
}

// Open returns an empty queue, whose questions are denied after timeout.
func Open(store Store, timeout time.Duration) (*Queue, error) {
	always, err := store.Allowed()
	if err != nil {
		return nil, err
	}
	// An answer meant for an earlier daemon's question must not fit one of ours.
	return &Queue{store: store, timeout: timeout, always: always, lastID: 1000 + rand.Int64N(8000)}, nil
}

// Timeout is how long a question waits.
func (u *Queue) Timeout() time.Duration { return u.timeout }

// Ask puts q to the owner, and sets its ID. It returns a function that waits for
// the answer, or nil if they always allow this.
func (u *Queue) Ask(q *Question) (wait func(context.Context) Answer) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if q.key != "" && slices.Contains(u.always, q.key) {
		return nil
	}
	u.lastID++
	q.ID = u.lastID
	q.Expires = time.Now().Add(u.timeout)
	w := &waiter{Question: *q, answer: make(chan Answer, 1)}
	u.waiting = append(u.waiting, w)
	return func(ctx context.Context) Answer { return u.wait(ctx, w) }
}

func (u *Queue) wait(ctx context.Context, w *waiter) Answer {
	if w.Hold != nil {
		release := w.Hold()
		defer release()
	}
	expired := time.NewTimer(time.Until(w.Expires))
	defer expired.Stop()
	var err error
	select {
	case answer := <-w.answer:
		return answer
	case <-expired.C:
		err = protocol.Errorf(protocol.Denied,
			"the owner did not answer within %v, so this did not run; ask again when they are there", u.timeout)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.answerLocked(Answer{Err: err}, func(other *waiter) bool { return other == w })
	return <-w.answer
}

func (u *Queue) answerLocked(answer Answer, matches func(*waiter) bool) {
	var rest []*waiter
	for _, w := range u.waiting {
		if matches(w) {
			w.answer <- answer
		} else {
			rest = append(rest, w)
		}
	}
	u.waiting = rest
}

// Waiting returns the questions that wait, the oldest first.
func (u *Queue) Waiting() []Question {
	u.mu.Lock()
	defer u.mu.Unlock()
	questions := make([]Question, len(u.waiting))
	for i, w := range u.waiting {
		questions[i] = w.Question
	}
	return questions
}

// Decide answers the question with the given ID.
func (u *Queue) Decide(id int64, answer Answer) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	at := slices.IndexFunc(u.waiting, func(w *waiter) bool { return w.ID == id })
	if at < 0 {
		return errors.New("that is no longer waiting: it was answered, canceled or timed out")
	}
	key := u.waiting[at].key
	answer.Always = answer.Always && answer.Err == nil && key != ""
	if answer.Always {
		keys := append(slices.Clone(u.always), key)
		if err := u.store.SaveAllowed(keys); err != nil {
			return err
		}
		u.always = keys
	}
	u.answerLocked(answer, func(w *waiter) bool { return w.ID == id || (answer.Always && w.key == key) })
	return nil
}

// Forget drops all that the owner had always allowed, for a pairing that has ended.
func (u *Queue) Forget() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.always = nil
	return u.store.SaveAllowed(nil)
}

// Stop denies every waiting question with cause.
func (u *Queue) Stop(cause error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.answerLocked(Answer{Err: cause}, func(*waiter) bool { return true })
}
