//go:build linux

package daemon

import (
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/version"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// call is one request while it runs. An operation fills in result as far as it
// gets, so a failure can still carry output and effects.
type call struct {
	*protocol.Request
	number int64
	result *protocol.Result
	// command is set by shell.exec, and keeps its output until the result is reported.
	command *liveCommand
	// shown is the start of an upload as the owner saw it in an approval.
	shown string
}

type operation func(*Daemon, context.Context, *call) error

// operationFor has no entry for cancel and unpair, which the dispatcher answers.
func operationFor(name string) operation {
	if name == protocol.OpBatch {
		return (*Daemon).batch
	}
	return operations[name]
}

var operations = map[string]operation{
	protocol.OpHello: (*Daemon).hello,

	protocol.OpRead:   (*Daemon).read,
	protocol.OpList:   (*Daemon).list,
	protocol.OpStat:   (*Daemon).stat,
	protocol.OpGrep:   (*Daemon).grep,
	protocol.OpGlob:   (*Daemon).glob,
	protocol.OpWatch:  (*Daemon).watch,
	protocol.OpWrite:  (*Daemon).write,
	protocol.OpUpload: (*Daemon).upload,
	protocol.OpEdit:   (*Daemon).edit,
	protocol.OpMkdir:  (*Daemon).mkdir,
	protocol.OpRemove: (*Daemon).remove,
	protocol.OpRename: (*Daemon).rename,

	protocol.OpExec:       (*Daemon).exec,
	protocol.OpShellOpen:  (*Daemon).openShell,
	protocol.OpShellClose: (*Daemon).closeShell,

	protocol.OpProcStart:  (*Daemon).startProcess,
	protocol.OpProcRead:   (*Daemon).readProcess,
	protocol.OpProcWrite:  (*Daemon).writeProcess,
	protocol.OpProcSignal: (*Daemon).signalProcess,
	protocol.OpProcResize: (*Daemon).resizeProcess,
	protocol.OpProcList:   (*Daemon).listProcesses,

	protocol.OpChangesList: (*Daemon).listChanges,
	protocol.OpChangesDiff: (*Daemon).diffChanges,
	protocol.OpChangesUndo: (*Daemon).undoChanges,

	protocol.OpDial:     (*Daemon).dial,
	protocol.OpNetRead:  (*Daemon).readTunnel,
	protocol.OpNetWrite: (*Daemon).writeTunnel,
	protocol.OpNetClose: (*Daemon).closeTunnel,
}

// handle is the one way in, for a batch's steps too, so that nothing gets
// around the owner's pause, approvals or record.
func (d *Daemon) handle(ctx context.Context, req *protocol.Request) *protocol.Result {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	c := &call{Request: req, number: d.requests.add(runningRequest{req.Cmd, stop}), result: &protocol.Result{ID: req.ID, OK: true}}
	defer d.requests.remove(c.number)
	defer func() {
		if c.command != nil {
			d.commands.finish(c.command, c.Stream || c.result.Truncated)
		}
	}()
	event, began := requestEvent(c.number, req), time.Now()
	d.emit(event)

	err := d.admit(ctx, c)
	if err == nil {
		err = operationFor(req.Type)(d, ctx, c)
	}
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = context.Cause(ctx)
		}
		failure := explain(req, err)
		c.result.OK, c.result.Error, c.result.Message = false, failure.Code, failure.Message
	}
	d.emit(resultEvent(event, c.result, time.Since(began)))
	return c.result
}

func (d *Daemon) admit(ctx context.Context, c *call) error {
	if d.unpaired.Load() {
		return errUnpaired
	}
	if c.Type == protocol.OpHello {
		return nil // an agent may connect to a paused daemon
	}
	for {
		q, err := d.questionFor(ctx, c)
		if q != nil && err == nil {
			err = d.ask(ctx, q)
		}
		if err == nil {
			err = d.gate.wait(ctx)
		}
		// The answer is void if a path has come to lead elsewhere meanwhile.
		if err != nil || q == nil || q.Kind != ApproveWrites || slices.Equal(q.links, d.links(c)) {
			return err
		}
	}
}

// requests are the running requests, so that the owner can stop them.
type requests struct {
	next atomic.Int64

	mu      sync.Mutex
	running map[int64]runningRequest
}

type runningRequest struct {
	command string
	stop    context.CancelCauseFunc
}

func (r *requests) add(request runningRequest) int64 {
	number := r.next.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		r.running = map[int64]runningRequest{}
	}
	r.running[number] = request
	return number
}

func (r *requests) command(number int64) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running[number].command
}

func (r *requests) remove(number int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, number)
}

// stop ends the requests that match, and reports whether there were any.
func (r *requests) stop(matches func(number int64) bool, cause error) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for number, request := range r.running {
		if matches(number) {
			request.stop(cause)
			found = true
		}
	}
	return found
}

func (d *Daemon) hello(_ context.Context, c *call) error {
	c.result.Hello = d.describe()
	return nil
}

func (d *Daemon) describe() *protocol.Hello {
	sandbox := d.sandboxConfig()
	hello := &protocol.Hello{
		Protocol: protocol.Version, Daemon: version.String(), OS: goruntime.GOOS, Arch: goruntime.GOARCH,
		Runtime: string(sandbox.Kind), Folder: d.session.Folder, CommitMode: string(d.config.Commit),
		Network: string(sandbox.Network), AllowedHosts: sandbox.AllowHosts, Operations: protocol.Operations(),
		Limits: map[string]int64{
			"message_bytes": protocol.MaxMessage, "content_bytes": protocol.MaxContent, "output_bytes": protocol.DefaultOutput,
			"batch_steps": protocol.MaxBatch, "timeout_seconds": protocol.MaxTimeout,
			"commands": int64(sandbox.MaxRunning), "shells": runtime.MaxShells, "processes": runtime.MaxProcesses,
		},
	}
	for _, name := range hello.Operations {
		if ops.Of(name).SelectsByTask {
			hello.TaskSelects = append(hello.TaskSelects, name)
		}
	}
	if d.config.Hosted {
		hello.Folder = protocol.Workspace
	}
	if running := d.sandbox.current.Load(); running != nil {
		hello.AllowedHosts = running.AllowedHosts()
	}
	if sandbox.Network == runtime.NetworkNone && (len(sandbox.AllowHosts) > 0 || sandbox.AllowRegistries || sandbox.AskHost != nil) {
		hello.Network = "proxy"
	}
	for name, limit := range map[string]int64{
		"delta_bytes": d.config.MaxDelta, "memory_bytes": sandbox.Memory, "pids": int64(sandbox.Pids), "millicpus": int64(sandbox.CPUs * 1000),
	} {
		if limit > 0 {
			hello.Limits[name] = limit
		}
	}
	return hello
}
