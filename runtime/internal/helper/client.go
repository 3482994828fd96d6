//go:build linux

package helper

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/towline-dev/towline/runtime/internal/guard"
)

// patience is how long the helper may take to answer. Past it the sandbox counts
// as dead, so that no call hangs for ever.
const patience = 2 * time.Minute

var (
	// ErrGone means that the connection to the helper ended.
	ErrGone = errors.New("the sandbox's helper is gone")
	// ErrNotStarted is an ErrGone that came before the program could start.
	ErrNotStarted = fmt.Errorf("%w, and started nothing", ErrGone)
)

// Tag marks a program and everything that descends from it.
type Tag uint64

// Program is something to start, in a session of its own.
type Program struct {
	Args, Env []string
	Dir       string
	// Rows and Cols, unless zero, give it a controlling terminal as descriptors 0 to 2.
	Rows, Cols uint16
}

// Job is a started program.
type Job struct {
	Pid int
	Tag Tag
	// Terminal is the master side of its terminal, or -1. The caller closes it.
	Terminal int
	// Exited delivers its status, or is closed if the helper goes first.
	Exited <-chan syscall.WaitStatus
}

// Client talks to a helper. It is safe for concurrent use.
type Client struct {
	wire *wire
	done chan struct{}

	mu    sync.Mutex
	last  uint64
	calls map[uint64]*call // nil once the helper is gone
}

type call struct {
	accepted bool // read only after answer is closed
	answer   chan reply
	exit     chan syscall.WaitStatus // nil unless the call starts a program
}

// NewClient takes over the connection to a helper.
func NewClient(conn *net.UnixConn, g guard.Guard) *Client {
	c := &Client{wire: newWire(conn, maxRequest, maxReply), done: make(chan struct{}), calls: map[uint64]*call{}}
	go c.read(g)
	return c
}

// Done is closed when the helper is gone.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close ends the helper, and with it the sandbox.
func (c *Client) Close() {
	c.wire.conn.Close()
	<-c.done
}

func (c *Client) read(g guard.Guard) {
	_ = g.Run(c.deliverAll) // whatever ends it, the helper counts as gone
	c.wire.conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.done)
	for _, waiting := range c.calls {
		if waiting.answer != nil {
			close(waiting.answer)
		}
		if waiting.exit != nil {
			close(waiting.exit)
		}
	}
	c.calls = nil
}

func (c *Client) deliverAll() error {
	for {
		var r reply
		fds, err := c.wire.receive(&r)
		if err != nil {
			return err
		}
		r.fds = fds
		c.deliver(r)
	}
}

// deliver passes a reply to the call that waits for it, and drops any other.
func (c *Client) deliver(r reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.calls[r.ID]
	switch {
	case waiting == nil:
	case r.Step == accepted && waiting.answer != nil:
		waiting.accepted = true
	case r.Step == answered && waiting.answer != nil:
		waiting.answer <- r
		waiting.answer = nil
		if waiting.exit == nil || r.Failed != "" {
			delete(c.calls, r.ID)
		}
		return
	case r.Step == exited && waiting.answer == nil:
		waiting.exit <- r.Status
		delete(c.calls, r.ID)
	}
	CloseAll(r.fds...)
}

// failure is an error from the helper, which keeps its errno.
type failure struct {
	text  string
	errno syscall.Errno
}

func (f failure) Error() string { return f.text }
func (f failure) Unwrap() error { return f.errno }

// ask sends a request and waits for an answer that has wantFDs descriptors.
func (c *Client) ask(req request, wantFDs int) (reply, error) {
	return c.exchange(&call{}, req, wantFDs, nil)
}

func (c *Client) exchange(waiting *call, req request, wantFDs int, fds []int) (reply, error) {
	answer := make(chan reply, 1)
	waiting.answer = answer
	c.mu.Lock()
	if c.calls == nil {
		c.mu.Unlock()
		return reply{}, ErrNotStarted
	}
	c.last++
	req.ID = c.last
	c.calls[req.ID] = waiting
	c.mu.Unlock()

	watchdog := time.AfterFunc(patience, c.Close)
	err := c.wire.send(&req, fds...)
	if errors.Is(err, errTooLarge) {
		// Nothing was sent, so the helper is unharmed.
		c.deliver(reply{ID: req.ID, Failed: err.Error(), Errno: syscall.E2BIG})
	} else if err != nil {
		c.Close()
	}
	r, ok := <-answer
	hung := !watchdog.Stop()
	switch {
	case !ok && (waiting.accepted || hung):
		return r, ErrGone
	case !ok:
		return r, ErrNotStarted
	case r.Failed != "":
		CloseAll(r.fds...)
		return r, failure{r.Failed, r.Errno}
	case len(r.fds) != wantFDs:
		CloseAll(r.fds...)
		return r, fmt.Errorf("the sandbox's helper sent %d descriptors for %d", len(r.fds), wantFDs)
	}
	return r, nil
}

// Hello returns the sandbox's shell and the environment that the helper was given.
// If limited, the helper prepares for life under limits on memory and processes.
func (c *Client) Hello(limited bool) (shell string, env []string, err error) {
	r, err := c.ask(request{Op: opHello, Limited: limited}, 0)
	return r.Shell, r.Env, err
}

// Start starts a program. fds become its descriptors from 0, or from 3 if it has
// a terminal, and stay the caller's to close.
func (c *Client) Start(p Program, fds ...int) (*Job, error) {
	waiting := &call{exit: make(chan syscall.WaitStatus, 1)}
	terminals := 0
	if p.Rows > 0 {
		terminals = 1
	}
	r, err := c.exchange(waiting, request{Op: opStart, Program: p}, terminals, fds)
	if err != nil {
		return nil, err
	}
	job := &Job{Pid: r.Pid, Tag: r.Tag, Terminal: -1, Exited: waiting.exit}
	if p.Rows > 0 {
		job.Terminal = r.fds[0]
	}
	return job, nil
}

// Kill signals every process that has one of the tags, except spare. For SIGKILL
// it returns once they are dead.
func (c *Client) Kill(signal syscall.Signal, spare int, tags ...Tag) error {
	_, err := c.ask(request{Op: opKill, Signal: signal, Pid: spare, Tags: tags}, 0)
	return err
}

// KillAll kills every process but the helper, and returns once they are dead.
func (c *Client) KillAll() error {
	_, err := c.ask(request{Op: opKillAll}, 0)
	return err
}

// Signal signals a job that still runs: its process group, or it alone.
func (c *Client) Signal(job *Job, signal syscall.Signal, group bool) error {
	_, err := c.ask(request{Op: opSignal, Pid: job.Pid, Signal: signal, Group: group}, 0)
	return err
}

// Pause stops every process.
func (c *Client) Pause() error {
	_, err := c.ask(request{Op: opPause}, 0)
	return err
}

// Resume continues the processes that Pause stopped.
func (c *Client) Resume() error {
	_, err := c.ask(request{Op: opResume}, 0)
	return err
}

// Active reports whether any process but the helper is alive.
func (c *Client) Active() bool {
	r, err := c.ask(request{Op: opActive}, 0)
	return err == nil && r.Active
}

// Endpoint is something that a shell opens by its path and the caller holds open.
type Endpoint struct {
	Path string
	FD   int
}

// Stage is what a running shell needs for its next command.
type Stage struct {
	// Tag marks what the shell starts from now on.
	Tag Tag
	// Script is an empty file to write. Stdin is a FIFO, held by an O_PATH descriptor.
	Script, Stdin Endpoint
	// Stdout and Stderr are terminals that pass bytes unchanged. Their FDs are the
	// master sides, which reach their end once Slaves and the shell's copies are closed.
	Stdout, Stderr Endpoint
	Slaves         []int
}

// Stage prepares for a command in shell. The caller closes the descriptors, and
// calls Unstage when the command is over.
func (c *Client) Stage(shell *Job) (*Stage, error) {
	const endpoints, slaves = 4, 2
	r, err := c.ask(request{Op: opStage, Pid: shell.Pid}, endpoints+slaves)
	if err != nil {
		return nil, err
	}
	s := &Stage{Tag: r.Tag, Slaves: r.fds[endpoints:]}
	for i, endpoint := range []*Endpoint{&s.Script, &s.Stdin, &s.Stdout, &s.Stderr} {
		endpoint.FD = r.fds[i]
		if i < len(r.Paths) {
			endpoint.Path = r.Paths[i]
		}
	}
	return s, nil
}

// Unstage removes the stage's files.
func (c *Client) Unstage(s *Stage) {
	_, _ = c.ask(request{Op: opUnstage, Tags: []Tag{s.Tag}}, 0) // they go with a dead sandbox anyway
}

// Listen listens on the sandbox's loopback; port 0 picks a free one.
func (c *Client) Listen(port int) (*net.TCPListener, error) {
	r, err := c.ask(request{Op: opListen, Port: port}, 1)
	if err != nil {
		return nil, err
	}
	return adopt[*net.TCPListener](r.fds[0], net.FileListener)
}

// Dial connects to a port of the sandbox. If its network is shared with the host,
// the port must be one that only the sandbox's processes listen on.
func (c *Client) Dial(port int, shared bool) (*net.TCPConn, error) {
	r, err := c.ask(request{Op: opDial, Port: port, SharedNetwork: shared}, 1)
	if err != nil {
		return nil, err
	}
	return adopt[*net.TCPConn](r.fds[0], net.FileConn)
}

// TagOfConnection returns the tag of the process that has connected from one TCP port of
// the sandbox to another.
func (c *Client) TagOfConnection(from, to int) (Tag, error) {
	r, err := c.ask(request{Op: opTagOfConnection, FromPort: from, Port: to}, 0)
	return r.Tag, err
}
