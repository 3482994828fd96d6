//go:build linux

package desktop

import (
	"cmp"
	"context"
	"image"
	"time"

	"github.com/towline-dev/towline/daemon/internal/keys"
	"github.com/towline-dev/towline/protocol"
)

// The wheel's four directions are buttons too.
var (
	buttonBits = map[string]uint8{"left": 1, "middle": 2, "right": 4}
	wheelBits  = map[string]uint8{"up": 8, "down": 16, "left": 32, "right": 64}
)

func (a *action) onScreen(x, y int) (image.Point, error) {
	at := image.Pt(x, y)
	if !at.In(image.Rectangle{Max: a.size}) {
		return at, protocol.Errorf(protocol.BadRequest,
			"%d,%d is off the screen, which is %d by %d", x, y, a.size.X, a.size.Y)
	}
	return at, nil
}

// gesture checks the request, moves to its point, and runs steps with its keys held down.
func (a *action) gesture(steps func(at image.Point, button uint8)) error {
	at, err := a.onScreen(a.X, a.Y)
	if err != nil {
		return err
	}
	button := buttonBits[cmp.Or(a.Button, "left")]
	if button == 0 {
		return protocol.Errorf(protocol.BadRequest, "there is no button %.40q; use left, middle or right", a.Button)
	}
	held, err := keys.ParseHeld(a.Keys)
	if err != nil {
		return err
	}
	a.point(at, 0)
	a.holding(keysymsOf(held), func() { steps(at, button) })
	return a.finish()
}

func (a *action) tap(at image.Point, button uint8, times int) {
	for range times {
		a.point(at, button)
		a.point(at, 0)
	}
}

// pause lets time pass at the server. Chromium takes two clicks of the same millisecond for one.
func (a *action) pause() {
	_ = a.finish() // the gesture reports the error at its end
	time.Sleep(20 * time.Millisecond)
}

func (a *action) hover(context.Context) error { return a.gesture(func(image.Point, uint8) {}) }

func (a *action) click(context.Context) error {
	return a.gesture(func(at image.Point, button uint8) {
		a.tap(at, button, 1)
		if a.Double {
			a.pause()
			a.tap(at, button, 1)
		}
	})
}

func (a *action) scroll(context.Context) error {
	wheel := wheelBits[a.Direction]
	if wheel == 0 {
		return protocol.Errorf(protocol.BadRequest,
			"there is no direction %.40q; use up, down, left or right", a.Direction)
	}
	// A wheel turns in notches, and each program has its own idea of one. This is Chromium's.
	const notch, farthest = 120, 100_000
	if a.Pixels < 0 || a.Pixels > farthest {
		return protocol.Errorf(protocol.BadRequest, "pixels must be from 0 to %d", farthest)
	}
	notches := (cmp.Or(a.Pixels, a.size.Y/2) + notch - 1) / notch
	return a.gesture(func(at image.Point, _ uint8) { a.tap(at, wheel, notches) })
}

// drag moves in steps, since programs take a single jump for a click that slipped.
func (a *action) drag(context.Context) error {
	to, err := a.onScreen(a.ToX, a.ToY)
	if err != nil {
		return err
	}
	const steps = 10
	return a.gesture(func(from image.Point, button uint8) {
		for step := range steps + 1 {
			a.point(from.Add(to.Sub(from).Mul(step).Div(steps)), button)
			a.pause()
		}
		a.point(to, 0)
	})
}
