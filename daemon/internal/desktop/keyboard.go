//go:build linux

package desktop

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/towline-dev/towline/daemon/internal/keys"
	"github.com/towline-dev/towline/daemon/internal/programs"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// A keysym is X's number for what a key means.
type keysym uint32

const (
	enter, tab, f1 keysym = 0xff0d, 0xff09, 0xffbe
	// Past Latin-1, a character's keysym is this plus its code point.
	unicodeBase keysym = 0x1000000

	// slowestKey is what each character adds to a request's timeout.
	slowestKey = 100 * time.Millisecond
)

var namedKeysyms = map[string]keysym{
	"Enter": enter, "Tab": tab, "Escape": 0xff1b, "Backspace": 0xff08, "Delete": 0xffff, "Insert": 0xff63,
	"Home": 0xff50, "ArrowLeft": 0xff51, "ArrowUp": 0xff52, "ArrowRight": 0xff53, "ArrowDown": 0xff54,
	"PageUp": 0xff55, "PageDown": 0xff56, "End": 0xff57,
	"Shift": 0xffe1, "Control": 0xffe3, "Alt": 0xffe9, "Meta": 0xffeb,
}

func keysymOf(character rune) keysym {
	switch {
	case character == '\n':
		return enter
	case character == '\t':
		return tab
	case character > unicode.MaxLatin1:
		return unicodeBase + keysym(character)
	}
	return keysym(character)
}

func keysymsOf(chord []keys.Key) (syms []keysym) {
	shifted := slices.ContainsFunc(chord, func(k keys.Key) bool { return k.Modifier == keys.Shift })
	for _, k := range chord {
		character, size := utf8.DecodeRuneInString(k.Name)
		switch {
		case namedKeysyms[k.Name] != 0:
			syms = append(syms, namedKeysyms[k.Name])
		case size < len(k.Name):
			const numberOfF1 = 112
			syms = append(syms, f1+keysym(k.Number-numberOfF1))
		// The server presses or lifts Shift to get the letter that it is sent, so the chord decides its case.
		case shifted:
			syms = append(syms, keysymOf(unicode.ToUpper(character)))
		case len(chord) > 1:
			syms = append(syms, keysymOf(unicode.ToLower(character)))
		default:
			syms = append(syms, keysymOf(character))
		}
	}
	return syms
}

// holding presses keys in order, runs steps, and lets them go in reverse.
func (a *action) holding(syms []keysym, steps func()) {
	for _, sym := range syms {
		a.key(sym, true)
	}
	steps()
	for _, sym := range slices.Backward(syms) {
		a.key(sym, false)
	}
}

func (a *action) press(ctx context.Context) error {
	named, err := keys.ParseChords(a.Keys)
	if err != nil {
		return err
	}
	var chords [][]keysym
	for _, chord := range named {
		chords = append(chords, keysymsOf(chord))
	}
	return a.play(ctx, chords)
}

func (a *action) typeText(ctx context.Context) error {
	if count := utf8.RuneCountInString(a.Text); count > protocol.MaxTyped {
		return protocol.Errorf(protocol.TooLarge,
			"the text has %d characters and the limit is %d; type it in parts", count, protocol.MaxTyped)
	}
	var chords [][]keysym
	for _, character := range strings.ReplaceAll(a.Text, "\r\n", "\n") {
		if unicode.IsControl(character) && character != '\n' && character != '\t' {
			return protocol.Errorf(protocol.BadRequest, "no key types %U; press keys by name instead", character)
		}
		chords = append(chords, []keysym{keysymOf(character)})
	}
	if a.Submit {
		chords = append(chords, []keysym{enter})
	}
	return a.play(ctx, chords)
}

func (a *action) play(ctx context.Context, chords [][]keysym) error {
	for _, chord := range chords {
		if err := a.findKeyFor(ctx, chord[len(chord)-1]); err != nil {
			return err
		}
		a.holding(chord, func() {})
	}
	return a.finish()
}

// findKeyFor makes sure that the server can type a character that a US keyboard lacks. It gives each one
// a spare key, and before TigerVNC 1.14 it drops the character once none is left. A new keymap frees them.
func (a *action) findKeyFor(ctx context.Context, sym keysym) error {
	const spareKeys = 8 // there are a few more, which are left to the owner
	d := a.display
	isNamed := sym > unicode.MaxLatin1 && sym < unicodeBase
	if sym <= unicode.MaxASCII || isNamed || slices.Contains(d.borrowed, sym) {
		return nil
	}
	if len(d.borrowed) == spareKeys {
		if err := a.resetKeymap(ctx); err != nil {
			return err
		}
		d.borrowed = nil
	}
	d.borrowed = append(d.borrowed, sym)
	return nil
}

func (a *action) resetKeymap(ctx context.Context) error {
	if err := a.finish(); err != nil {
		return err
	}
	// A program looks a key up when it gets round to it, and must still find the old keymap then.
	if err := sleep(ctx, stillness); err != nil {
		return err
	}
	view, exit, err := programs.Run(ctx, a.display.box, runtime.Command{
		Script: "setxkbmap us", Env: map[string]string{"PATH": programs.SystemPath, "DISPLAY": a.display.Display},
	})
	if err == nil && exit.Code != 0 {
		return protocol.Errorf(protocol.Unavailable,
			"the text was typed in part, because setxkbmap failed: %s", programs.LastLines(view.Stderr))
	}
	return err
}
