package toolcall

import (
	"context"
	"sync"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/protocol"
)

// Runner answers the tools' requests. Its zero value is ready, and it is safe for concurrent use.
type Runner struct {
	// OneClient says that every request comes with the same client, so that a call can outlast its answer.
	OneClient bool

	// reading has a *context.CancelFunc for each callID whose tool only reads. The requests of such
	// a tool have ids of their own, so a cancel that went to the daemon would miss them.
	reading sync.Map
}

type callID struct{ scope, id string }

var readOnly = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for _, tool := range (^tools.Groups(0)).List() {
		names[tool.Name] = tool.ReadOnly
	}
	return names
})

// Observe ends the call that req cancels, if it does. The daemon must get req as well.
func (r *Runner) Observe(req *protocol.Request) {
	if req.Type != protocol.OpCancel {
		return
	}
	cancel, running := r.reading.Load(callID{req.Scope, req.Target})
	if running {
		(*cancel.(*context.CancelFunc))()
	}
}

// run calls a tool for req, within the reach of [Runner.Observe].
func (r *Runner) run(ctx context.Context, req *protocol.Request, set tools.Set, use tools.Call) tools.Result {
	if !readOnly()[use.Name] {
		return set.Call(ctx, use)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	id := callID{req.Scope, req.ID}
	r.reading.Store(id, &cancel)
	defer r.reading.CompareAndDelete(id, &cancel)
	return set.Call(ctx, use)
}
