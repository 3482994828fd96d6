//go:build linux

package runtime

import (
	"time"

	"github.com/towline-dev/towline/internal/disk/warm"
)

// How long a sandbox that is not idle is left alone, at first and at most.
const (
	firstIdleCheck = 100 * time.Millisecond
	lastIdleCheck  = 400 * time.Millisecond
)

// warm has the helper list what the mount's server names, until the sandbox ends.
func (s *Sandbox) warm(box *instance) {
	if s.config.Warming == nil {
		return
	}
	source := s.config.Warming()
	if source == nil {
		return
	}
	var check <-chan time.Time
	wait := firstIdleCheck
	if s.config.Idle != nil {
		check = time.After(wait)
	}
	for {
		var steps []warm.Step
		select {
		case <-box.helper.Done():
			return
		case <-source.Wanted():
			steps = source.Urgent()
		case <-check:
			if !s.config.Idle() {
				wait = min(2*wait, lastIdleCheck)
				check = time.After(wait)
				continue
			}
			var more bool
			steps, more = source.Next()
			if more {
				check = time.After(0)
			}
		}
		if steps != nil {
			_ = box.helper.Warm(workspace, steps) // commands then look the files up themselves
			source.Done()
		}
	}
}
