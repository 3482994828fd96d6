package service

import (
	"context"
	"sync"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/internal/toolcall"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// toolRunner serves every user, whose scopes keep their calls apart.
var toolRunner toolcall.Runner

// Hold counts bytes toward the memory of the caller's request, or refuses them for lack of room.
type Hold func(bytes int) error

// useTools answers a request of package toolcall, whose id and scope are final.
func (s *Service) useTools(ctx context.Context, id string, req *protocol.Request, hold Hold) (Answer, error) {
	on := &toolRequests{service: s, session: id, named: req.ID, hold: hold}
	client := agentlink.NewClient(on)
	defer client.Close()
	result := toolRunner.Do(ctx, client, req)

	on.mu.Lock()
	defer on.mu.Unlock()
	on.hold = nil
	if on.refusal != nil && !on.changed {
		return Answer{}, on.refusal
	}
	return Answer{Result: result, OnlyRead: !on.changed}, nil
}

// toolRequests passes on what a tool sends as if the caller had sent it. The roles and limits then
// bind every tool, whatever it says of itself.
type toolRequests struct {
	service *Service
	session string
	// named is the caller's id for the call, if any. Only that request outlives a hang-up.
	named string

	mu sync.Mutex
	// hold is nil once the call is answered, which a canceled request may outlast.
	hold Hold
	// refusal is the gateway's own, which is for the program and not for its model.
	refusal error
	changed bool
}

// Do implements [agentlink.Handler].
func (t *toolRequests) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	result, err := t.service.send(ctx, t.session, req, req.ID == t.named)

	t.mu.Lock()
	defer t.mu.Unlock()
	onlyRead := needs(req) == ops.Reads
	if err == nil && onlyRead && t.hold != nil {
		err = t.hold(contentSize(result))
	}
	if err != nil {
		t.refusal = err
		return protocol.Failure(req.ID, err)
	}
	t.changed = t.changed || !onlyRead
	return result
}

// contentSize counts the files in a result. The tools bound all else by their budget.
func contentSize(result *protocol.Result) int {
	if result == nil {
		return 0
	}
	size := len(result.Content)
	for _, step := range result.Results {
		size += contentSize(step)
	}
	return size
}
