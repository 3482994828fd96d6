//go:build linux

package cgroup

import (
	"os"
	"runtime"
	"sync"
)

const (
	// spareThreads is well above what the helper uses at once on helperProcs.
	spareThreads = 24
	helperProcs  = 2
	// helperTasks also counts the Go runtime's own threads, and bwrap.
	helperTasks = spareThreads + 8
)

// Shield keeps the sandbox's helper alive when its commands hit a limit. A nil
// Shield does nothing. It is safe for concurrent use.
type Shield struct {
	mu     sync.Mutex
	score  *os.File // this process's oom_score_adj; nil if it cannot be written
	normal []byte
}

// NewShield prepares the calling process. It must come before the process makes
// itself undumpable, which takes its files in /proc away from it.
func NewShield() *Shield {
	runtime.GOMAXPROCS(helperProcs)
	reserveThreads()
	const path = "/proc/self/oom_score_adj"
	shield := &Shield{}
	// Without the score the kernel kills the largest process, which is seldom the helper.
	if normal, err := os.ReadFile(path); err == nil {
		shield.normal = normal
		shield.score, _ = os.OpenFile(path, os.O_WRONLY, 0)
	}
	return shield
}

// reserveThreads starts threads while that is possible. Go aborts when it cannot
// start one, and keeps idle ones for ever.
func reserveThreads() {
	var started, finished sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		finished.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	finished.Wait()
}

// Spawn calls start, which starts a process, so that the kernel kills that
// process and its descendants before the helper when memory runs out.
//
// Lowering a score below its first value takes a capability, so the helper raises
// its own for the child to inherit. Setting the child's afterwards would miss
// whatever it had already forked.
func (s *Shield) Spawn(start func() error) error {
	if s == nil || s.score == nil {
		return start()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.score.WriteString("1000")
	defer func() { _, _ = s.score.Write(s.normal) }()
	return start()
}
