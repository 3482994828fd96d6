package mcpserver

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
)

// helloPatience is how long a daemon that is online may take to describe its session. Nobody waits for any other.
const helloPatience = 1500 * time.Millisecond

// offer is what the server tells clients of a daemon that may not have answered yet: its tools and instructions.
type offer struct {
	set tools.Set
	// learnt is closed once the daemon has answered, or never will. The next two fields are set by then.
	learnt       chan struct{}
	working      []tools.Tool
	instructions string
	// prompt means that it was learnt before the first client was served.
	prompt bool
	// owed means that a client was given instructions that lack the session's part.
	owed atomic.Bool
}

// learnOffer asks the daemon until ctx ends. It waits for the answer only if the daemon is online.
func learnOffer(ctx context.Context, set tools.Set) *offer {
	o := &offer{set: set, learnt: make(chan struct{})}
	go func() {
		defer close(o.learnt)
		var asking sync.WaitGroup
		asking.Go(func() { o.working, _ = set.List(ctx) })
		o.instructions, _ = set.Instructions(ctx)
		asking.Wait()
	}()
	if set.Client.State() != agentlink.Online {
		return o
	}
	select {
	case <-o.learnt:
		o.prompt = true
	case <-time.After(helloPatience):
	}
	return o
}

func (o *offer) isLearnt() bool {
	select {
	case <-o.learnt:
		return true
	default:
		return false
	}
}

// mayChange reports whether tools may be withdrawn after a client has listed them.
func (o *offer) mayChange() bool { return o.set.Groups == 0 && !o.prompt }

// publish adds the tools that may work, and removes those that prove not to. It is this way round because
// many hosts list the tools only once, and a tool that cannot work says why when it is called.
func (o *offer) publish(ctx context.Context, add func(tools.Tool), remove func(names ...string)) {
	possible := cmp.Or(o.set.Groups, tools.Core|tools.Browser|tools.Desktop).List()
	if o.prompt && o.working != nil {
		possible = o.working
	}
	for _, tool := range possible {
		add(tool)
	}
	go func() {
		<-o.learnt
		if ctx.Err() != nil || o.working == nil {
			return
		}
		var useless []string
		for _, tool := range possible {
			if !slices.ContainsFunc(o.working, func(t tools.Tool) bool { return t.Name == tool.Name }) {
				useless = append(useless, tool.Name)
			}
		}
		remove(useless...)
	}()
}

// instruct gives each new client instructions that are current, since the owner may change the session's settings.
func (o *offer) instruct(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req)
		if err != nil {
			return result, err
		}
		switch greeting := result.(type) {
		case *mcp.InitializeResult:
			greeting.Instructions = o.currentInstructions(ctx)
		case *mcp.DiscoverResult:
			greeting.Instructions = o.currentInstructions(ctx)
		}
		return result, nil
	}
}

func (o *offer) currentInstructions(ctx context.Context) string {
	learnt := o.isLearnt()
	ctx, stop := context.WithTimeout(ctx, helloPatience)
	defer stop()
	if !learnt || o.set.Client.State() != agentlink.Online {
		stop() // so that it returns at once
	}
	text, err := o.set.Instructions(ctx)
	if err != nil && learnt {
		return o.instructions
	}
	o.owed.Store(err != nil)
	return text
}

// takeOwed returns, once, the instructions that were not known when a client asked. MCP cannot amend
// them, so they go with a tool's result.
func (o *offer) takeOwed() string {
	if o.isLearnt() && o.owed.Swap(false) {
		return o.instructions
	}
	return ""
}
