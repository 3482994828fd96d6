//go:build linux

package helper

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A tagger marks process trees with their hard RLIMIT_LOCKS, which Linux has not
// enforced since 2.4. The mark survives fork, exec, setsid and reparenting, costs
// one system call and needs no cgroup. A limit can only go down, so tags do too.
type tagger struct{ first, last Tag }

func newTagger() (tagger, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return tagger{}, err
	}
	// 32-bit programs read anything larger as infinity.
	first := Tag(min(limit.Max, 1<<31))
	if first < 1<<24 {
		return tagger{}, fmt.Errorf("the hard limit on file locks (ulimit -Hx) is %d; make it unlimited", first)
	}
	return tagger{first, first}, nil
}

// mark gives a new tag to a process; 0 is the helper, whose next child inherits it.
func (t *tagger) mark(pid int) (Tag, error) {
	t.last--
	return t.last, unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(t.last), Max: uint64(t.last)}, nil)
}

// belongs reports whether pid has one of the tags. A stray, which lowered its
// limit to a tag that was never given, belongs to everyone: that is no escape.
func (s *server) belongs(pid int, tags []Tag) bool {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return Tag(limit.Max) < s.tags.last || slices.Contains(tags, Tag(limit.Max))
}

// settle bounds the wait for signals to take effect on a process stuck in the kernel.
const settle = 10 * time.Second

func (s *server) kill(signal syscall.Signal, spare int, tags []Tag) {
	// A process that forks and exits during a pass slips through it, so two must be clean.
	for clean, deadline := 0, time.Now().Add(settle); clean < 2 && time.Now().Before(deadline); clean++ {
		for _, p := range processes() {
			if p.pid != spare && s.belongs(p.pid, tags) {
				_ = unix.Kill(p.pid, signal) // it may have exited
				clean = -1
			}
		}
		if signal != unix.SIGKILL {
			return
		}
		if clean < 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

// pause stops parents before their children, and resume goes the other way, so a
// shell with job control never sees its job stopped.
func (s *server) pause() error {
	seen := map[int]bool{}
	for start := time.Now(); time.Since(start) < settle; time.Sleep(time.Millisecond) {
		all := processes()
		moving := map[int]bool{}
		for _, p := range all {
			// One that waits in the kernel stops before it runs again.
			if p.state != 'T' && p.state != 't' && (p.state != 'D' || !seen[p.pid]) {
				moving[p.pid] = true
			}
		}
		if len(moving) == 0 {
			return nil
		}
		// A child may keep waking its parent, so in the end the order is given up.
		inOrder := time.Since(start) < settle/2
		for _, p := range all {
			if moving[p.pid] && (!moving[p.parent] || !inOrder) {
				_ = unix.Kill(p.pid, unix.SIGSTOP) // it may have exited
				if !seen[p.pid] {
					seen[p.pid] = true
					s.paused = append(s.paused, p.pid)
				}
			}
		}
	}
	return errors.New("some processes would not stop")
}

func (s *server) resume() {
	for _, pid := range slices.Backward(s.paused) {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed meanwhile
	}
	s.paused = nil
}

type process struct {
	pid, parent int
	state       byte
}

// processes lists the live processes, without the helper.
func processes() []process {
	var all []process
	for _, name := range list("/proc") {
		pid, err := strconv.Atoi(name)
		if err != nil || pid == 1 {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + name + "/stat")
		// The fields follow the program's name, which may hold anything.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		const state, parent, threads = 0, 1, 17
		if len(fields) <= threads || fields[state] == "Z" && fields[threads] == "1" {
			continue
		}
		p := process{pid: pid, state: fields[state][0]}
		p.parent, _ = strconv.Atoi(fields[parent])
		all = append(all, p)
	}
	return all
}

// list returns the names in a directory of /proc, which may vanish at any time.
func list(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return names
}
