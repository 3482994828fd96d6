//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/towline-dev/towline/agentlink"
)

// appScript installs so many files of 10 kB, ten to a package, and writes three source files.
const appScript = `set -e; for p in $(seq $((%d / 10))); do mkdir -p node_modules/$p
		head -c 100000 /dev/urandom | split -b 10000 - node_modules/$p/; done
	mkdir src; for name in a b c; do seq 200 >src/$name.ts; done`

// review times the first `towline review` of a large change, in each state that it can be in.
func (b *bench) review() error {
	folder := b.path("app")
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	relay, err := b.relay()
	if err != nil {
		return err
	}
	s, err := b.share(relay, folder, "--commit", "review")
	if err != nil {
		return err
	}
	files := b.size(10_000, 20)
	if _, err := s.Exec(b.ctx, agentlink.Command{Cmd: fmt.Sprintf(appScript, files)}); err != nil {
		return err
	}
	towline := filepath.Join(b.bin, "towline")
	open := func(int) error {
		const screen = 24
		shown, err := b.shell(folder, `"$1" review`, towline)
		lines := strings.Split(shown, "\n")
		firstScreen := strings.Join(lines[:min(len(lines), screen)], "\n")
		if err == nil && !strings.Contains(firstScreen, "src/c.ts") {
			err = fmt.Errorf("wrong answer: the first screen is %q", firstScreen)
		}
		return err
	}
	stop := func(int) error {
		s.daemon.stop()
		return nil
	}
	apply := func(int) error {
		_, err := b.shell(folder, `"$1" apply`, towline)
		return err
	}
	for _, state := range []contender{
		{name: "waiting", do: open},
		{name: "waiting, with no daemon", before: stop, do: open},
		{name: "applied, with no daemon", before: apply, do: open},
	} {
		measured, err := b.race(0, 1, state)
		if err != nil {
			return err
		}
		b.add(figure(fmt.Sprintf("Review of %d files, %s", files, state.name), measured[0].P50, "ms").atMost(1000))
	}
	return nil
}
