//go:build linux

package runtime

import (
	"errors"
	"strings"
)

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("the reader is broken") }

func testPanic(f *fixture) {
	stacks := make(chan string, 4)
	f.config.OnPanic = func(_ any, stack []byte) { stacks <- string(stack) }
	f.config.ServeMount = func(device int) (func(), error) {
		stop, err := loopback(f.backing)(device)
		return func() {
			stop()
			panic("the server is broken")
		}, err
	}
	f.start()
	got := f.exec(f.ctx(), f.Sandbox, Command{Script: "sleep 613", Stdin: panickingReader{}})
	if !errors.Is(got.err, ErrDied) || len(stacks) != 2 {
		f.Fatalf("got %+v, and %d panics", got, len(stacks))
	}
	if stack := <-stacks; !strings.Contains(stack, "panickingReader") {
		f.Errorf("the stack does not show the cause:\n%s", stack)
	}
	f.expect(f.Sandbox, "echo replaced", "replaced\n")
}
