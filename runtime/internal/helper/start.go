//go:build linux

package helper

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// job is a running program that the client started.
type job struct {
	request uint64
	tag     Tag
}

// start holds the lock until it has answered, so that reap cannot report the exit first.
func (s *server) start(req request, fds []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reply(req.ID, reply{Step: accepted}, nil)
	r, err := s.forkLocked(req.Program, fds)
	if err == nil {
		s.jobs[r.Pid] = job{request: req.ID, tag: r.Tag}
		s.running[r.Tag] = true
		select {
		case s.forked <- struct{}{}:
		default:
		}
	}
	s.reply(req.ID, r, err)
}

func (s *server) forkLocked(p Program, fds []int) (r reply, err error) {
	attr := &syscall.ProcAttr{Dir: p.Dir, Env: p.Env, Sys: &syscall.SysProcAttr{Setsid: true}}
	if p.Rows > 0 {
		t, err := openTerminal(p.Rows, p.Cols)
		if err != nil {
			return r, err
		}
		defer unix.Close(t.slave)
		r.fds = []int{t.master}
		fds = append([]int{t.slave, t.slave, t.slave}, fds...)
		attr.Sys.Setctty = true
	}
	for _, fd := range fds {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	r.Tag, err = s.tags.mark(0)
	if err != nil {
		// A command lowered the helper's limit, so no more tags can be given. The helper
		// exits, and the next command gets a new sandbox.
		s.wire.conn.Close()
		return r, err
	}
	r.Pid, err = syscall.ForkExec(p.Args[0], p.Args, attr)
	if err != nil {
		if dirErr := unix.Access(p.Dir+"/.", unix.X_OK); dirErr != nil {
			return r, fmt.Errorf("cannot start in %s: %w", p.Dir, dirErr)
		}
		return r, fmt.Errorf("cannot start %s: %w", p.Args[0], err)
	}
	if s.limited {
		// When memory runs out, the kernel should take any command before the helper.
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", r.Pid), []byte("500"), 0) // it may have exited
	}
	return r, nil
}

// reap collects every child, orphans included, and reports on those that are jobs.
func (s *server) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			<-s.forked
		}
		s.mu.Lock()
		ended, isJob := s.jobs[pid]
		delete(s.jobs, pid)
		delete(s.running, ended.tag)
		s.mu.Unlock()
		if isJob {
			s.reply(ended.request, reply{Step: exited, Status: status}, nil)
		}
	}
}

func (s *server) signal(pid int, signal syscall.Signal, group bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, running := s.jobs[pid]; !running {
		return unix.ESRCH
	}
	if group {
		pid = -pid
	}
	return unix.Kill(pid, signal)
}

type terminal struct {
	master, slave int
	path          string
}

func openTerminal(rows, cols uint16) (terminal, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return terminal{}, fmt.Errorf("open a terminal: %w", err)
	}
	t := terminal{path: slave.Name()}
	sizeErr := pty.Setsize(master, &pty.Winsize{Rows: rows, Cols: cols})
	var masterErr, slaveErr error
	t.master, masterErr = detach(master)
	t.slave, slaveErr = detach(slave)
	blockErr := unix.SetNonblock(t.slave, false)
	if err := errors.Join(sizeErr, masterErr, slaveErr, blockErr); err != nil {
		CloseAll(t.master, t.slave)
		return terminal{}, fmt.Errorf("open a terminal: %w", err)
	}
	return t, nil
}

// stagePaths names a stage's script and stdin, in memory.
func stagePaths(tag Tag) []string {
	stem := fmt.Sprintf("/dev/shm/.towline-%x", tag)
	return []string{stem + ".sh", stem + ".in"}
}

// stage makes the files and terminals of a [Stage], in the order of its fields.
func (s *server) stage(shell int) (r reply, err error) {
	s.mu.Lock()
	r.Tag, err = s.tags.mark(shell)
	s.mu.Unlock()
	// A shell that lowered its own limit cannot be marked. See belongs for what becomes of it.
	if err != nil && !errors.Is(err, unix.EPERM) {
		return r, err
	}
	var slaves []int
	defer func() {
		r.fds = append(r.fds, slaves...)
		if err != nil {
			s.unstage(r.Tag)
		}
	}()
	s.mu.Lock()
	s.running[r.Tag] = true
	s.mu.Unlock()
	r.Paths = stagePaths(r.Tag)
	if err := unix.Mkfifo(r.Paths[1], 0o600); err != nil {
		return r, fmt.Errorf("create %s: %w", r.Paths[1], err)
	}
	for i, flags := range []int{unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL, unix.O_PATH | unix.O_NOFOLLOW} {
		path := r.Paths[i]
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return r, fmt.Errorf("create %s: %w", path, err)
		}
		r.fds = append(r.fds, fd)
	}
	for range 2 {
		t, err := openTerminal(50, 200)
		if err != nil {
			return r, err
		}
		r.fds = append(r.fds, t.master)
		r.Paths = append(r.Paths, t.path)
		slaves = append(slaves, t.slave)
		if err := passBytesUnchanged(t.slave); err != nil {
			return r, err
		}
	}
	return r, nil
}

func passBytesUnchanged(terminal int) error {
	modes, err := unix.IoctlGetTermios(terminal, unix.TCGETS)
	if err != nil {
		return err
	}
	modes.Oflag &^= unix.OPOST
	return unix.IoctlSetTermios(terminal, unix.TCSETS, modes)
}

func (s *server) unstage(tag Tag) {
	s.mu.Lock()
	delete(s.running, tag)
	s.mu.Unlock()
	for _, path := range stagePaths(tag) {
		os.Remove(path)
	}
}
