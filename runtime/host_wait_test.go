//go:build linux

package runtime

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func testOnlyTheWaitingCommandIsTold(f *fixture) {
	answer := make(chan struct{})
	f.config.AskHost = func(ctx context.Context, _ string) error {
		select {
		case <-answer:
		case <-ctx.Done():
		}
		return errors.New("not today")
	}
	f.start()
	var commands sync.WaitGroup
	start := func(in executor, script string) (began, ended *atomic.Int32) {
		began, ended = new(atomic.Int32), new(atomic.Int32)
		cmd := Command{Script: script, OnHostWait: func() func() {
			began.Add(1)
			return func() { ended.Add(1) }
		}}
		commands.Go(func() { f.exec(f.ctx(), in, cmd) })
		return began, ended
	}
	const fetch = "curl -s http://blocked.invalid; touch answered"
	bystander, _ := start(f.Sandbox, "until [ -e answered ]; do sleep 0.02; done")
	plain, plainEnded := start(f.Sandbox, fetch)
	inShell, inShellEnded := start(f.shell(), fetch)
	testenv.Eventually(f, "both commands wait", func() bool { return plain.Load() == 1 && inShell.Load() == 1 })
	if plainEnded.Load()+inShellEnded.Load() != 0 {
		f.Error("a wait ended before the answer")
	}
	close(answer)
	commands.Wait()
	if bystander.Load() != 0 || plainEnded.Load() != 1 || inShellEnded.Load() != 1 {
		f.Errorf("another command was told %d times; the waits ended %d and %d times",
			bystander.Load(), plainEnded.Load(), inShellEnded.Load())
	}
}
