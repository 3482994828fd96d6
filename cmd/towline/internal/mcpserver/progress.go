package mcpserver

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	progressEvery = 250 * time.Millisecond
	// heartbeatEvery keeps a client from timing out a command that is silent,
	// or that waits for the owner's approval.
	heartbeatEvery = 5 * time.Second
)

// reportProgress tells a client that asked for it how a call is going, until
// stop is called. update, which is nil for any other client, sets the message.
func reportProgress(ctx context.Context, req *mcp.CallToolRequest) (update func(line string), stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	var latest atomic.Pointer[string]
	var reporter sync.WaitGroup
	stopped := make(chan struct{})
	reporter.Go(func() {
		started, reported := time.Now(), time.Now()
		tick, count := time.Tick(progressEvery), 0.0
		for {
			select {
			case <-tick:
			case <-stopped:
				return
			}
			message := latest.Swap(nil)
			if message == nil && time.Since(reported) >= heartbeatEvery {
				message = new(fmt.Sprintf("still working after %s", time.Since(started).Round(time.Second)))
			}
			if message != nil {
				count, reported = count+1, time.Now()
				// A client that has gone cancels the call, so the error adds nothing.
				_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
					ProgressToken: token, Progress: count, Message: *message,
				})
			}
		}
	})
	stop = func() {
		close(stopped)
		reporter.Wait()
	}
	return func(line string) { latest.Store(&line) }, stop
}
