//go:build linux

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/towline-dev/towline/agentlink"
)

const (
	// changeScript installs so many files, a hundred to a package, and edits three source files.
	changeScript = `set -e; for p in $(seq $((%d / 100))); do mkdir -p node_modules/p$p
		for f in $(seq 100); do echo "exports.n = $p$f" >node_modules/p$p/f$f.js; done; done
		sed -i 's/^1$/edited/' src/*`
	editedFiles = "src/a.ts src/b.ts src/c.ts"
	// firstScreen waits for the first frame with a diff in it, and names the files whose edit it shows.
	firstScreen = `new Promise(function look(resolve) {
		const edits = [...document.querySelectorAll(".file .line.added")];
		if (edits.length === 0) return requestAnimationFrame(() => look(resolve));
		const shown = edits.filter((line) => line.getBoundingClientRect().bottom <= innerHeight);
		setTimeout(resolve, 0, shown.map((line) => line.closest(".file").querySelector(".title").title).join(" "));
	})`
)

// console opens the review of a large change that waits, and then again once it has landed.
func (b *bench) console() error {
	folder := b.path("project")
	const setUp = `mkdir -p "$1/src"; cd "$1"; echo node_modules >.gitignore; for f in $2; do seq 100 >$f; done`
	if _, err := b.shell(b.scratch, setUp, folder, editedFiles); err != nil {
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
	files := b.size(10_000, 200)
	exit, err := s.Exec(b.ctx, agentlink.Command{Cmd: fmt.Sprintf(changeScript, files), Timeout: 10 * time.Minute})
	if err != nil {
		return err
	} else if exit.Code != 0 {
		return fmt.Errorf("making the change: %s", exit.Stderr)
	}
	console, err := b.consoleOpener(folder)
	if err != nil {
		return err
	}
	for _, state := range []string{"waiting", "applied"} {
		if state == "applied" {
			if _, err := b.asOwner(folder, "apply"); err != nil {
				return err
			}
		}
		measured, err := b.race(b.size(1, 0), b.size(5, 1), console)
		if err != nil {
			return err
		}
		work := fmt.Sprintf("Review of %d files in the console, %s", files, state)
		b.add(figure(work, measured[0].P50, "ms").atMost(1000))
	}
	return nil
}

// asOwner runs one of the owner's commands in a folder.
func (b *bench) asOwner(folder string, args ...string) (string, error) {
	return b.shell(folder, `exec "$@"`, append([]string{filepath.Join(b.bin, "towline")}, args...)...)
}

// consoleOpener times a running Chromium from following the console's link to showing the diffs.
func (b *bench) consoleOpener(folder string) (contender, error) {
	link, err := b.asOwner(folder, "status", "--show", "console")
	if err != nil {
		return contender{}, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, release := chromedp.NewExecAllocator(b.ctx, options...)
	b.atEnd(release)
	browser, closeBrowser := chromedp.NewContext(allocator)
	b.atEnd(closeBrowser)
	return contender{
		name: "console",
		before: func(int) error {
			return chromedp.Do(browser, chromedp.EmulateViewport(1440, 900), chromedp.Navigate("about:blank"))
		},
		do: func(int) error {
			ctx, cancel := context.WithTimeout(browser, time.Minute)
			defer cancel()
			if err := chromedp.Do(ctx, chromedp.Navigate(strings.TrimSpace(link)+"#changes")); err != nil {
				return err
			}
			shown, err := chromedp.Run(ctx, chromedp.Evaluate[string](firstScreen, chromedp.EvalAwaitPromise))
			if err != nil {
				return err
			}
			return same(shown, editedFiles)
		},
	}, nil
}
