//go:build linux

package helper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/warm"
)

// argument is the first argument of a re-exec that is to become a helper.
const argument = "--towline-sandbox-helper"

// Threads is how many of a sandbox's process slots a limited helper takes. Whatever waits
// in a system call holds a thread meanwhile, as each of warming's listers does.
const Threads = 13 + warm.Listers

// Args returns the arguments, after the program's name, that make this binary a
// helper. socket is the path to dial, or the number of an inherited descriptor.
func Args(socket string) []string { return []string{argument, socket} }

// Init returns at once, unless this process was started with [Args]. It then
// serves until its connection closes, and exits.
func Init() {
	if len(os.Args) != 3 || os.Args[1] != argument {
		return
	}
	if err := run(os.Args[2]); !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, "sandbox helper:", err)
		unix.Exit(1)
	}
	// Unlike os.Exit, this skips the race detector's pause.
	unix.Exit(0)
}

type server struct {
	wire *wire
	// forked wakes the reaper, which sleeps while there is no child.
	forked chan struct{}
	// echoes leads to the thread that plays them.
	echoes chan request
	// pauser is used only by serve's goroutine.
	pauser pauser
	// findingPorts makes those requests take turns, so that together they need only one of the [Threads].
	findingPorts sync.Mutex

	mu      sync.Mutex
	limited bool
	tags    tagger
	jobs    map[int]job // by pid
	// running has the first tag of each job, and the tag of each command that a shell is running.
	running map[Tag]bool
}

func run(socket string) error {
	// The helper signals every process that it can see, which is safe only here.
	if os.Getpid() != 1 {
		return errors.New("it must be the first process of a PID namespace")
	}
	// Process lists would otherwise show the descriptor or loader that it was run from.
	_ = os.WriteFile("/proc/self/comm", []byte("towline-helper"), 0)
	if err := shield(); err != nil {
		return err
	}
	conn, err := connect(socket)
	if err != nil {
		return err
	}
	// Whatever else was inherited must not reach commands.
	for _, name := range list("/proc/self/fd") {
		if fd, err := strconv.Atoi(name); err == nil {
			unix.CloseOnExec(fd)
		}
	}
	s := &server{
		wire: newWire(conn, maxReply, maxRequest), forked: make(chan struct{}, 1),
		jobs: map[int]job{}, running: map[Tag]bool{},
	}
	s.tags, err = newTagger()
	if err != nil {
		return err
	}
	runtime.GOMAXPROCS(2)
	s.echoes = make(chan request, 1)
	go s.playEchoes()
	go s.reap()
	return s.serve()
}

// shield protects the helper from commands, which run as the same user. The kernel
// already keeps their SIGKILL and SIGSTOP from a first process.
func shield() error {
	// Catching, unlike ignoring, leaves children with the default action.
	unread := make(chan os.Signal, 1)
	for number := syscall.Signal(1); number <= 64; number++ {
		if number != unix.SIGCHLD && number != unix.SIGURG {
			signal.Notify(unread, number)
		}
	}
	// This denies ptrace, and /proc/1/{fd,mem,environ,exe}.
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

func connect(socket string) (*net.UnixConn, error) {
	if fd, err := strconv.Atoi(socket); err == nil {
		return connOf(fd)
	}
	return net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
}

func (s *server) serve() error {
	for {
		var req request
		fds, err := s.wire.receive(&req)
		if err != nil {
			return err
		}
		switch req.Op {
		case opStart:
			s.start(req, fds)
		case opEcho:
			s.echoes <- req
		case opKill, opDial, opPorts, opWarm: // these wait for other processes
			go s.answer(req)
		default:
			s.answer(req)
		}
		CloseAll(fds...)
	}
}

func (s *server) answer(req request) {
	var r reply
	var err error
	switch req.Op {
	case opHello:
		r, err = s.hello(req.Limited)
	case opKill:
		s.kill(req.Signal, req.Pid, req.Tags)
	case opKillAll:
		err = s.killAll()
	case opSignal:
		err = s.signal(req.Pid, req.Signal, req.Group)
	case opPause:
		err = s.pauser.pause()
	case opResume:
		s.pauser.resume()
	case opActive:
		r.Active = len(processes()) > 0
	case opHasChildren:
		r.Active = hasChildren()
	case opLeftovers:
		r.Leftovers = s.leftovers()
	case opStage:
		r, err = s.stage(req.Pid)
	case opUnstage:
		s.unstage(req.Tags[0])
	case opListen:
		r.fds, err = listen(req.Port)
	case opDial:
		r.fds, err = dial(req.Port, req.SharedNetwork)
	case opPorts:
		s.findingPorts.Lock()
		r.Ports = listeningPorts()
		s.findingPorts.Unlock()
	case opSocket:
		r.fds, err = newSocket(req.Socket)
	case opProcNet:
		r.fds, err = openProcNet()
	case opWarm:
		err = warm.List(req.Mount, req.Warm)
	case opAsker:
		r, err = asker(req.FromPort)
	case opTagOfConnection:
		r.Tag, err = tagOfConnection(req.FromPort, req.Port)
	}
	s.reply(req.ID, r, err)
}

// reply sends r, or err if there is one, and closes r's descriptors.
func (s *server) reply(id uint64, r reply, err error) {
	defer CloseAll(r.fds...)
	if err != nil {
		r = reply{Failed: err.Error()}
		errors.As(err, &r.Errno)
	}
	r.ID = id
	if err := s.wire.send(&r, r.fds...); err != nil {
		s.wire.conn.Close() // ends serve
	}
}

func (s *server) hello(limited bool) (reply, error) {
	if limited {
		reserveThreads()
	}
	s.mu.Lock()
	s.limited = limited
	s.mu.Unlock()
	for _, name := range []string{"/bin/bash", "/usr/bin/bash", "bash", "/bin/sh", "sh"} {
		if path, err := exec.LookPath(name); err == nil {
			return reply{Shell: path, Env: os.Environ()}, nil
		}
	}
	return reply{}, errors.New("the sandbox has neither bash nor sh")
}

// reserveThreads starts the threads that the helper may ever need. Go keeps idle
// threads, and crashes if it cannot start one when commands hold every slot.
func reserveThreads() {
	var release sync.WaitGroup
	release.Add(1)
	defer release.Done()
	for range Threads {
		if len(list("/proc/self/task")) >= Threads {
			return
		}
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			close(locked)
			release.Wait()
		}()
		<-locked
	}
}
