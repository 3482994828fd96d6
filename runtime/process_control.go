//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/helper"
)

// Write sends input to the process. It waits while the process does not read; if
// ctx ends meanwhile, the error says how much was sent.
func (p *Process) Write(ctx context.Context, data []byte) error {
	select {
	case p.writing <- struct{}{}:
		defer func() { <-p.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r, _ := p.current()
	// Setting a deadline fails only on a closed file, which Write reports.
	_ = r.input.SetWriteDeadline(time.Time{})
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = r.input.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	n, err := r.input.Write(data)
	if !stop() {
		<-interrupted
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the process took %d of %d bytes: %w", n, len(data), ctx.Err())
	case err != nil:
		return fmt.Errorf("the process has closed its input or is %w", ErrEnded)
	}
	return nil
}

// CloseStdin ends the process's input. On a terminal it types Ctrl-D.
func (p *Process) CloseStdin() error {
	r, config := p.current()
	if !config.PTY {
		r.input.Close()
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return p.Write(ctx, []byte{ctrlD})
}

// Signal sends a signal, named like "TERM" or "SIGINT", to the process's group.
// TERM and KILL go to all that it started, even after it has ended.
func (p *Process) Signal(name string) error {
	signal, err := p.sandbox.signalNamed(name)
	if err != nil {
		return err
	}
	ends := signal == unix.SIGTERM || signal == unix.SIGKILL
	if ends || signal == unix.SIGINT {
		p.stopRestarting()
	}
	r, _ := p.current()
	if ends {
		return p.sandbox.unlessGone(r.box.helper.Kill(signal, 0, r.job.Tag))
	}
	err = r.box.helper.Signal(r.job, signal, true)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, helper.ErrGone) {
		return fmt.Errorf("the process is %w", ErrEnded)
	}
	return err
}

// Resize changes the size of the process's terminal.
func (p *Process) Resize(rows, cols int) error {
	if err := validateSize(rows, cols); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.config.PTY {
		return fmt.Errorf("%w: the process has no terminal", ErrInvalid)
	}
	p.config.Rows, p.config.Cols = rows, cols
	err := control(p.run.input, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(rows), Col: uint16(cols)})
	})
	if err != nil {
		return fmt.Errorf("the process is %w", ErrEnded)
	}
	return nil
}
