//go:build linux

package ownercmd

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/wire/pairing"
)

const (
	// maxPairing bounds what --pair reads, far above a pairing with a long key.
	maxPairing = 128 << 10
	// maxPairingLines allows for the longest pairing, wrapped in a narrow window.
	maxPairingLines = 500
	// restOfPipe is how long a pipe that stays open may take over a pairing's next line.
	restOfPipe = 2 * time.Second
	// restOfPaste is how long a terminal is silent before the owner is asked for more.
	restOfPaste = 200 * time.Millisecond
)

// readPairing takes the secret from a prompt or stdin, so that it stays out of
// the shell's history and the list of processes. Mail and chat wrap long lines,
// so it reads on until the pairing is whole, or until an empty line.
func readPairing(ctx context.Context, in io.Reader, prompt io.Writer) (pairing.Pairing, error) {
	typed := isTerminal(in)
	patience := restOfPipe
	if typed {
		restore, err := hideTyping(int(in.(*os.File).Fd()))
		if err != nil {
			return pairing.Pairing{}, fmt.Errorf("reading the pairing: %w", err)
		}
		defer restore()
		fmt.Fprint(prompt, "Paste the pairing (it will not be shown): ")
		defer fmt.Fprintln(prompt)
		patience = restOfPaste
	}

	reader := bufio.NewReader(io.LimitReader(in, maxPairing))
	var text string
	var problem error
	for range maxPairingLines {
		next := nextLine(reader)
		var silence <-chan time.Time
		if problem != nil {
			silence = time.After(patience)
		}
		var line inputLine
		for waiting := true; waiting; {
			select {
			case line = <-next:
				waiting = false
			case <-ctx.Done():
				return pairing.Pairing{}, ctx.Err()
			case <-silence:
				if !typed {
					return pairing.Pairing{}, problem
				}
				fmt.Fprint(prompt, "\nThat is not the whole pairing yet. Paste any more of it, and press Enter: ")
			}
		}
		if line.err != nil && line.err != io.EOF {
			return pairing.Pairing{}, fmt.Errorf("reading the pairing: %w", line.err)
		}
		text += line.text
		var p pairing.Pairing
		p, problem = pairing.Parse(text)
		mayGoOn := line.err == nil && strings.TrimSpace(line.text) != "" && strings.Contains(text, "towline")
		if problem == nil || !mayGoOn {
			return p, problem
		}
	}
	return pairing.Pairing{}, problem
}

type inputLine struct {
	text string
	err  error
}

// nextLine reads one line in the background, since a read cannot be interrupted.
// Reading no further leaves the terminal to the questions that come later.
func nextLine(reader *bufio.Reader) <-chan inputLine {
	next := make(chan inputLine, 1)
	go func() {
		text, err := reader.ReadString('\n')
		next <- inputLine{text, err}
	}()
	return next
}

// hideTyping turns a terminal's echo off. term.ReadPassword turns it on again after
// each line, which would show the rest of a wrapped paste.
func hideTyping(fd int) (restore func(), err error) {
	saved, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return nil, err
	}
	hidden := *saved
	hidden.Lflag = hidden.Lflag&^unix.ECHO | unix.ICANON | unix.ISIG
	hidden.Iflag |= unix.ICRNL
	restore = func() {
		// This also drops unread input, so that no part of a secret reaches the shell.
		_ = unix.IoctlSetTermios(fd, unix.TCSETSF, saved) // it fails if the terminal has gone
	}
	return restore, unix.IoctlSetTermios(fd, unix.TCSETS, &hidden)
}
