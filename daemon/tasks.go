//go:build linux

package daemon

import (
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/tasklabel"
	"github.com/towline-dev/towline/protocol"
)

// taskGap is the pause after which requests without a label start a new task.
const taskGap = 30 * time.Minute

// unlabelled groups the requests that name no task. It goes by time, since a client may
// live for one request, as `towline exec` does, or for months. It is safe for concurrent use.
type unlabelled struct {
	mu    sync.Mutex
	label string
	last  time.Time
}

// labelled returns req, or a copy with a task if it needs one and has none.
func (u *unlabelled) labelled(req *protocol.Request, now time.Time) *protocol.Request {
	op := ops.Of(req.Type)
	if req.Task != "" || !op.Effects || op.SelectsByTask {
		return req
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	now = now.Round(0) // the monotonic clock stands still while a laptop sleeps
	if now.Sub(u.last) > taskGap {
		u.label = tasklabel.New("work")
	}
	u.last = now
	copied := *req
	copied.Task = u.label
	return &copied
}
