//go:build linux

package ownercmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/towline-dev/towline/cmd/towline/internal/console"
	"github.com/towline-dev/towline/daemon"
)

const (
	// Keys pressed this soon after a question appears were meant for something else.
	settleTime = 700 * time.Millisecond
	// A waiting prompt looks this often whether it was answered somewhere else.
	promptPoll = 100 * time.Millisecond
)

// prompter puts approvals to the owner in the terminal of `up`. It touches the
// terminal only while one waits.
type prompter struct {
	daemon *daemon.Daemon
	in     int
	out    io.Writer
	// screen is held during a question, so that events cannot scroll it away.
	screen sync.Locker
	// notify returns the value of --notify.
	notify func() string
}

// run asks whatever waits after each wake, until ctx ends.
func (p *prompter) run(ctx context.Context, wake <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		}
		for waiting := p.daemon.Approvals(); len(waiting) > 0 && ctx.Err() == nil; waiting = p.daemon.Approvals() {
			if p.inForeground() {
				p.ask(ctx, waiting[0])
			}
			time.Sleep(promptPoll)
		}
	}
}

// inForeground guards each use of the terminal, which would stop a background job.
func (p *prompter) inForeground() bool {
	group, err := unix.IoctlGetUint32(p.in, unix.TIOCGPGRP)
	return err == unix.ENOTTY || err == nil && int(group) == unix.Getpgrp()
}

func (p *prompter) ask(ctx context.Context, approval daemon.Approval) {
	p.screen.Lock()
	defer p.screen.Unlock()
	stands := func() bool {
		return ctx.Err() == nil && p.inForeground() &&
			slices.ContainsFunc(p.daemon.Approvals(), func(a daemon.Approval) bool { return a.ID == approval.ID })
	}
	if p.notify() == notifyAuto {
		fmt.Fprint(p.out, "\a") // over SSH there is no desktop, and terminals mark a tab that rings
	}
	fmt.Fprintln(p.out)
	printApproval(p.out, approval)
	defer fmt.Fprintln(p.out)
	time.Sleep(settleTime)
	if !stands() {
		return
	}
	// Drop what was typed before the question could be read.
	if err := unix.IoctlSetInt(p.in, unix.TCFLSH, unix.TCIFLUSH); err != nil {
		return
	}
	isAccess := approval.Kind == daemon.ApproveAccess
	choices := "y allows once, a allows always, n [REASON] denies: "
	if isAccess {
		choices = "y allows once, r for this run, a always, n [REASON] denies: "
	}
	for {
		fmt.Fprint(p.out, paletteFor(p.out).paint(bold, choices))
		line, ok := p.readLine(stands)
		if !ok {
			return
		}
		if decision, ok := parseAnswer(line); ok && (isAccess || !decision.Run) {
			if err := p.daemon.Decide(approval.ID, decision); err != nil {
				fmt.Fprintln(p.out, err)
			}
			return
		}
	}
}

func (p *prompter) readLine(stands func() bool) (string, bool) {
	var line []byte
	buffer := make([]byte, 4096)
	for stands() {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.in), Events: unix.POLLIN}}, int(promptPoll.Milliseconds()))
		if ready <= 0 || !stands() {
			continue
		}
		n, _ := unix.Read(p.in, buffer)
		if n <= 0 {
			time.Sleep(promptPoll) // Ctrl-D, or the terminal has gone
			continue
		}
		line = append(line, buffer[:n]...)
		if line[len(line)-1] == '\n' {
			return string(line), true
		}
	}
	return "", false
}

func parseAnswer(line string) (decision daemon.Decision, ok bool) {
	word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch strings.TrimRight(strings.ToLower(word), ",:") {
	case "y", "yes":
		return daemon.Decision{Allow: true}, rest == ""
	case "r", "run":
		return daemon.Decision{Allow: true, Run: true}, rest == ""
	case "a", "always":
		return daemon.Decision{Allow: true, Always: true}, rest == ""
	case "n", "no":
		return daemon.Decision{Reason: strings.TrimSpace(rest)}, true
	}
	return decision, false
}

// printApproval shows all of an approval. Each line of the agent's text stands
// behind a bar, wrapped ones too, so that none can pass for Towline's own.
func printApproval(out io.Writer, approval daemon.Approval) {
	colours, shown, width := paletteFor(out), console.Reveal(approval), 1<<30
	if file, ok := out.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns >= 20 {
			width = columns - 4
		}
	}
	var text strings.Builder
	quote := func(block string) {
		for line := range strings.Lines(strings.ReplaceAll(block, "\t", "    ")) {
			for _, part := range wrap(strings.TrimSuffix(line, "\n"), width) {
				fmt.Fprintln(&text, colours.paint(yellow, "  │"), part)
			}
		}
	}
	what, covers := approval.Op, "Always covers"
	switch approval.Kind {
	case daemon.ApproveHosts:
		what = "a connection to this host"
	case daemon.ApproveAccess:
		what, covers = "the agent asks for access", "Allowing it covers"
	}
	fmt.Fprintln(&text, colours.paint(yellow, fmt.Sprintf("Approval %d: %s", approval.ID, what)))
	quote(shown.Subject)
	for _, detail := range shown.Details {
		fmt.Fprintf(&text, "  %s\n", detail.Name)
		quote(detail.Value)
	}
	fmt.Fprintf(&text, "  That is %s. %s %s. It expires at %s.\n", console.Measure(approval), covers, approval.Scope,
		approval.Expires.Local().Format(time.TimeOnly))
	fmt.Fprint(out, text.String())
}

// wrap splits a line to fit the width. Any character that might be wide counts as two cells.
func wrap(line string, width int) (parts []string) {
	start, used := 0, 0
	for i, r := range line {
		cells := 1
		if r >= 0x1100 {
			cells = 2
		}
		used += cells
		if used > width {
			parts, start, used = append(parts, line[start:i]), i, cells
		}
	}
	return append(parts, line[start:])
}
