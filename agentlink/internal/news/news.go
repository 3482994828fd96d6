// Package news lets a tool hear what the owner has done from whichever request it sends,
// although most of the client's methods return no notice.
package news

import (
	"context"
	"strings"
	"sync"

	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// Heard collects notices. It is safe for concurrent use.
type Heard struct {
	mu      sync.Mutex
	notices []string
}

type key struct{}

// Listen returns a context whose requests ask for news, and where that ends up.
func Listen(ctx context.Context) (context.Context, *Heard) {
	heard := &Heard{}
	return context.WithValue(ctx, key{}, heard), heard
}

// Ask makes req ask for news if ctx listens. The returned function then moves its result's notice
// to the listener. It leaves alone a request that has an outcome to carry it, and the parts of a stream.
func Ask(ctx context.Context, req *protocol.Request) (collect func(*protocol.Result)) {
	heard, listens := ctx.Value(key{}).(*Heard)
	op := ops.Of(req.Type)
	if !listens || op.Outcome || req.Proc == "" && op.Routine(ops.FieldsOf(req)) {
		return func(*protocol.Result) {}
	}
	req.News = true
	return heard.collect
}

func (h *Heard) collect(result *protocol.Result) {
	if result.Notice == "" {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notices = append(h.notices, result.Notice)
	result.Notice = ""
}

// Text returns the notices so far.
func (h *Heard) Text() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.notices, " ")
}
