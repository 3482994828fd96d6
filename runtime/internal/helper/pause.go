//go:build linux

package helper

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// orderlyTime bounds the attempt to stop parents first, since a child may keep waking its parent.
const orderlyTime = 2 * time.Second

// A pauser stops and continues the sandbox's processes. It stops parents before their
// children and continues them in reverse, so a shell with job control never sees its
// job stopped.
type pauser struct {
	// stopped lists the processes to continue, in the order in which they were stopped.
	stopped []int
	// signalled holds the same processes.
	signalled map[int]bool
	// leftAlone holds what a command had stopped for itself, which stays stopped after resume.
	leftAlone map[int]bool
}

func (p *pauser) pause() error {
	if p.leftAlone == nil {
		p.leftAlone = map[int]bool{}
		for _, process := range processes() {
			p.leftAlone[process.pid] = process.isStopped()
		}
	}
	p.stopParentsFirst()

	// This catches what the walks through /proc missed. No process can fork after it.
	deadline := time.Now().Add(settle)
	for time.Now().Before(deadline) {
		signalAll(unix.SIGSTOP)
		settled := true
		for _, process := range processes() {
			if !p.leftAlone[process.pid] {
				p.record(process.pid)
			}
			if p.mayRun(process) {
				settled = false
			}
		}
		if settled {
			return nil
		}
		time.Sleep(time.Millisecond)
	}
	return errors.New("some processes would not stop")
}

func (p *pauser) stopParentsFirst() {
	deadline := time.Now().Add(orderlyTime)
	for time.Now().Before(deadline) {
		all := processes()
		running := map[int]bool{}
		for _, process := range all {
			if p.mayRun(process) {
				running[process.pid] = true
			}
		}
		if len(running) == 0 {
			return
		}
		for _, process := range all {
			if running[process.pid] && !running[process.parent] {
				_ = unix.Kill(process.pid, unix.SIGSTOP) // it may have exited
				p.record(process.pid)
			}
		}
		time.Sleep(time.Millisecond)
	}
}

// mayRun reports whether a process could still do anything. Two kinds never show as
// stopped, so the signal is enough for them: one that waits in the kernel (D), and one
// whose first thread has exited (Z).
func (p *pauser) mayRun(process process) bool {
	if process.state == 'D' || process.state == 'Z' {
		return !p.signalled[process.pid]
	}
	return !process.isStopped()
}

func (p *pauser) record(pid int) {
	if p.signalled == nil {
		p.signalled = map[int]bool{}
	}
	if !p.signalled[pid] {
		p.signalled[pid] = true
		p.stopped = append(p.stopped, pid)
	}
}

func (p *pauser) resume() {
	if p.leftAlone == nil {
		return
	}
	// A child that was being forked as its parent got the signal is born stopped, perhaps after the last walk.
	for _, process := range processes() {
		if !p.leftAlone[process.pid] {
			p.record(process.pid)
		}
	}
	for _, pid := range slices.Backward(p.stopped) {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed meanwhile
	}
	*p = pauser{}
}
