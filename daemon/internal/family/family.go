// Package family is what the daemon and its families of operations share: the
// interface that each family implements, and the call that its handlers fill in.
package family

import (
	"context"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// Family is a group of operations and the state that they share.
type Family interface {
	// Register adds the family's handlers.
	Register(Handlers)
	// Stop ends all that the family keeps going for the agent. Close, revoke and
	// unpair call it, after canceling the running requests with the same cause.
	// The family must work afterwards, for the holder of the next pairing.
	Stop(cause error) error
}

// Handlers maps the names of operations to their handlers.
type Handlers map[string]Handler

// Handler carries out one operation. By the time that Run is called, the request
// is valid, approved and logged, and the session is not paused.
type Handler struct {
	Run func(context.Context, *Call) error
	// Describe completes the question that the owner is asked, and must call its
	// Covers. Without it they are shown the whole request.
	Describe func(context.Context, *Call, *approvals.Question) error
	// Subject, if set, says for the log what the request is about, where its fields alone would not.
	Subject func(*Call) string
	// WithoutFolder lets the operation run after the shared folder has been moved.
	// It is for those that only look at, or end, what is already running, and for those
	// whose first step makes the same check.
	WithoutFolder bool
}

// Call is one request while it runs. A handler fills in Result as far as it gets,
// so a failure can still carry output and effects.
type Call struct {
	*protocol.Request
	// Number names the request in events.
	Number int64
	Result *protocol.Result
	// Ledger is the agent's, for summing up what the request changed.
	Ledger interface {
		Ignored(paths []string) map[string]string
	}
	// Fits, which is set for a step of a batch, returns an error unless so many bytes
	// of content can still be sent. A handler asks before it loads them.
	Fits func(size int64) error
	// InTurn keeps a batch's reads from overlapping.
	InTurn bool
	// Shown is the start of an upload, as the owner saw it in an approval.
	Shown string
	// Cleanup, if a handler sets it, runs once the result has been reported.
	Cleanup func()
}

// Subject says what the request is about.
func (c *Call) Subject() string { return ops.Of(c.Type).Subject(ops.FieldsOf(c.Request)) }

// Notice adds a sentence to what the agent is told.
func (c *Call) Notice(sentence string) {
	c.Result.Notice = strings.TrimSpace(c.Result.Notice + " " + sentence)
}

// Waiting returns a context that ends when the request has waited long enough for news.
func (c *Call) Waiting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, Seconds(c.Wait))
}

// ChunkSize is how much of a stream the request asks for.
func (c *Call) ChunkSize() int {
	// Escaped, this much still fits one broadcast of the free plan.
	const defaultChunk = 32 << 10
	if c.Length == 0 {
		return defaultChunk
	}
	return int(min(c.Length, protocol.MaxOutput))
}
