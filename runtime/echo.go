//go:build linux

package runtime

import (
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/disk/echo"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

const (
	// echoDelay lets the parts of one change, such as a file's creation and its content, arrive together.
	echoDelay = 5 * time.Millisecond
	// echoBatch is the most echoes that a command waits for before it starts.
	echoBatch = 64
)

// An echoer has the helper repeat changes that did not come through the mount, so
// that inotify reports them in the sandbox. A nil echoer does nothing.
type echoer struct {
	source echo.Source
	helper *helper.Client
	// mu is held while steps are played, and while a command starts.
	mu sync.Mutex
}

// startEchoes gives a new sandbox its echoer, if the mount's server offers echoes.
func (s *Sandbox) startEchoes(box *instance) {
	if s.config.Echoes == nil {
		return
	}
	source := s.config.Echoes()
	if source == nil {
		return // the mount has already gone
	}
	box.echoer = &echoer{source: source, helper: box.helper}
	go box.guarded(box.echoer.run)
}

func (e *echoer) run() {
	for {
		select {
		case <-e.helper.Done():
			return
		case <-e.source.Ready():
		}
		time.Sleep(echoDelay)
		for e.source.Pending() {
			e.playBatch()
		}
	}
}

func (e *echoer) playBatch() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.playBatchLocked()
}

func (e *echoer) playBatchLocked() {
	if !e.source.Pending() {
		return
	}
	if !e.helper.HasChildren() {
		e.source.Listen(false)
		return
	}
	for range echoBatch {
		step, ok := e.source.Next()
		if !ok {
			return
		}
		_ = e.helper.Echo(workspace, step) // it fails if a later change overtook it, and that has its own echo
	}
}

// around calls start, which starts a command. Earlier changes are echoed first, so
// the command hears nothing of them, and finds no file busy that it means to run.
func (e *echoer) around(start func() error) error {
	if e == nil {
		return start()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.playBatchLocked()
	e.source.Listen(true)
	return start()
}
