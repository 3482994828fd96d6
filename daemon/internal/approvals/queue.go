package approvals

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/protocol"
)

// Store keeps the keys of what the owner always allows.
type Store interface {
	Allowed() ([]string, error)
	SaveAllowed(keys []string) error
	ForgetAllowed() error
}

// Answer is what a question got.
type Answer struct {
	// Err is nil if it was allowed.
	Err error
	// Refused means that Err is the owner's own answer.
	Refused     bool
	Always, Run bool
}

// Queue holds the questions that wait. It is safe for concurrent use.
type Queue struct {
	store Store
	// gate stops the questions' timers while the session is paused.
	gate *clock.Gate

	mu      sync.Mutex
	timeout time.Duration
	lastID  int64
	waiting []*waiter
	always  []string
}

type waiter struct {
	Question
	// answer gets one value, from whoever takes the waiter off the queue.
	answer chan Answer
	// expiry ends, with the reason, when timer runs out.
	expiry context.Context
	timer  *clock.Timer
}

// Open returns an empty queue, whose questions are denied after timeout.
func Open(store Store, gate *clock.Gate, timeout time.Duration) (*Queue, error) {
	always, err := store.Allowed()
	if err != nil {
		return nil, err
	}
	// An answer meant for an earlier daemon's question must not fit one of ours.
	return &Queue{store: store, gate: gate, timeout: timeout, always: always, lastID: 1000 + rand.Int64N(8000)}, nil
}

// Timeout is how long a question waits.
func (u *Queue) Timeout() time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.timeout
}

// SetTimeout changes that for the questions to come.
func (u *Queue) SetTimeout(timeout time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.timeout = timeout
}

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
	w := &waiter{Question: *q, answer: make(chan Answer, 1)}
	w.expiry, w.timer = u.gate.WithTimeout(context.Background(), u.timeout, protocol.Errorf(protocol.Denied,
		"the owner did not answer within %v, so this did not run; ask again when they are there", u.timeout))
	u.waiting = append(u.waiting, w)
	return func(ctx context.Context) Answer { return u.wait(ctx, w) }
}

func (u *Queue) wait(ctx context.Context, w *waiter) Answer {
	if w.Hold != nil {
		release := w.Hold()
		defer release()
	}
	defer w.timer.Close()
	var err error
	select {
	case answer := <-w.answer:
		return answer
	case <-w.expiry.Done():
		err = context.Cause(w.expiry)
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
		questions[i].Expires = w.timer.Deadline()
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
	key, isAccess := u.waiting[at].key, u.waiting[at].Kind == Access
	if answer.Run && !isAccess {
		return errors.New("only a request for access can be allowed for this run; allow this once, or always")
	}
	answer.Always = answer.Always && answer.Err == nil && (key != "" || isAccess)
	remember := answer.Always && !isAccess
	if remember {
		keys := append(slices.Clone(u.always), key)
		if err := u.store.SaveAllowed(keys); err != nil {
			return err
		}
		u.always = keys
	}
	u.answerLocked(answer, func(w *waiter) bool { return w.ID == id || (remember && w.key == key) })
	return nil
}

// Forget drops all that the owner had always allowed, for a pairing that has ended.
func (u *Queue) Forget() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.always = nil
	return u.store.ForgetAllowed()
}

// Stop denies every waiting question with cause.
func (u *Queue) Stop(cause error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.answerLocked(Answer{Err: cause}, func(*waiter) bool { return true })
}
