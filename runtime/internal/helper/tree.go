//go:build linux

package helper

import (
	"bytes"
	"errors"
	"fmt"
	"os"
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
	limit := unix.Rlimit{Cur: uint64(t.last), Max: uint64(t.last)}
	return t.last, unix.Prlimit(pid, unix.RLIMIT_LOCKS, &limit, nil)
}

func tagOf(pid int) (Tag, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return Tag(limit.Max), err
}

// belongs reports whether pid has one of the tags. A process could lower its limit to
// a tag that was never given. It then counts as having every tag, so that is no escape.
func (s *server) belongs(pid int, tags map[Tag]bool) bool {
	tag, err := tagOf(pid)
	if err != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return tag < s.tags.last || tags[tag]
}

// settle bounds the wait for signals to take effect on a process stuck in the kernel.
const settle = 10 * time.Second

// kill signals the processes that have one of the tags, except spare. It repeats SIGKILL
// until they are gone.
func (s *server) kill(signal syscall.Signal, spare int, tags []Tag) {
	wanted := make(map[Tag]bool, len(tags))
	for _, tag := range tags {
		wanted[tag] = true
	}
	if signal != unix.SIGKILL {
		s.signalTagged(signal, spare, wanted)
		return
	}
	// A process that forks and exits during a pass slips through it, so two in a row must find nothing.
	deadline := time.Now().Add(settle)
	emptyPasses := 0
	for emptyPasses < 2 && time.Now().Before(deadline) {
		found := s.signalTagged(signal, spare, wanted)
		if found {
			emptyPasses = 0
			time.Sleep(time.Millisecond)
		} else {
			emptyPasses++
		}
	}
}

func (s *server) signalTagged(signal syscall.Signal, spare int, tags map[Tag]bool) (found bool) {
	for _, p := range processes() {
		if p.pid != spare && s.belongs(p.pid, tags) {
			_ = unix.Kill(p.pid, signal) // it may have exited
			found = true
		}
	}
	return found
}

// signalAll signals every process of the sandbox but the helper. The kernel does that
// in one step, and includes a child that is being forked. A walk through /proc would
// miss a process that keeps forking and exiting.
func signalAll(signal syscall.Signal) {
	_ = unix.Kill(-1, signal) // fails only if there is no process
}

func (s *server) killAll() error {
	s.pauser = pauser{}
	signalAll(unix.SIGKILL)
	deadline := time.Now().Add(settle)
	for len(processes()) > 0 {
		if time.Now().After(deadline) {
			return errors.New("some processes were killed, but are stuck in the kernel")
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

type process struct {
	pid, parent int
	state       byte
}

func (p process) isStopped() bool { return p.state == 'T' || p.state == 't' }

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
		if len(fields) <= threads {
			continue // it has ended since the listing
		}
		// A process whose first thread has exited shows as a zombie while the others run on.
		if fields[state] == "Z" && fields[threads] == "1" {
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
