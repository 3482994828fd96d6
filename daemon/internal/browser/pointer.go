//go:build linux

package browser

import (
	"cmp"
	"context"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"

	"github.com/towline-dev/towline/daemon/internal/keys"
	"github.com/towline-dev/towline/protocol"
)

type mouseEvent = input.DispatchMouseEventParams

const (
	moved    = input.DispatchMouseEventTypeMouseMoved
	pressed  = input.DispatchMouseEventTypeMousePressed
	released = input.DispatchMouseEventTypeMouseReleased
)

func (a *action) mouse(ctx context.Context, at point, events ...mouseEvent) error {
	for _, event := range events {
		event.X, event.Y = at.X, at.Y
		if err := do(ctx, a.tab.session, input.DispatchMouseEvent, event); err != nil {
			return err
		}
	}
	return nil
}

// aim returns the point of the view that reaches the element, or with no ref the request's own.
func (a *action) aim(ctx context.Context, ref string, enabled bool) (point, error) {
	if ref == "" {
		return point{float64(a.X), float64(a.Y)}, nil
	}
	e, err := a.locate(ctx, ref)
	if err != nil {
		return point{}, err
	}
	r, err := a.insist(ctx, ref, func() (reply, error) {
		r, err := a.askOf(ctx, e, "aim", arguments{"enabled": enabled})
		for f := e.frame; f.parent != nil && err == nil && r.Problem == ""; f = f.parent {
			r, err = a.askOf(ctx, element{f.parent, f.ref}, "outward", arguments{"x": r.X, "y": r.Y})
		}
		return r, err
	})
	return r.point, err
}

func (a *action) hover(ctx context.Context) error {
	at, err := a.aim(ctx, a.Ref, false)
	if err != nil {
		return err
	}
	return a.mouse(ctx, at, mouseEvent{Type: moved})
}

func (a *action) click(ctx context.Context) error {
	button := cmp.Or(a.Button, "left")
	bit := map[string]int64{"left": 1, "right": 2, "middle": 4}[button]
	if bit == 0 {
		return protocol.Errorf(protocol.BadRequest, "there is no button %q; use left, middle or right", button)
	}
	modifiers, err := keys.ParseHeld(a.Keys)
	if err != nil {
		return err
	}
	var held int64
	for _, k := range modifiers {
		held |= k.Modifier
	}
	at, err := a.aim(ctx, a.Ref, true)
	if err != nil {
		return err
	}
	which := input.MouseButton(button)
	events := []mouseEvent{{Type: moved, Modifiers: held}}
	for count := int64(1); count == 1 || count == 2 && a.Double; count++ {
		events = append(events,
			mouseEvent{Type: pressed, Button: which, Buttons: bit, ClickCount: count, Modifiers: held},
			mouseEvent{Type: released, Button: which, ClickCount: count, Modifiers: held})
	}
	return a.mouse(ctx, at, events...)
}

// A wheelEvent has both its distances, where cdproto would leave out the one that is zero.
type wheelEvent struct {
	mouseEvent
	DeltaX float64 `json:"deltaX"`
	DeltaY float64 `json:"deltaY"`
}

var turnWheel = cdp.Command[wheelEvent, cdp.Empty]{Method: input.CommandDispatchMouseEvent}

// scroll turns the wheel over an element, a point or the middle of the view. With no direction it
// brings the element into view.
func (a *action) scroll(ctx context.Context) error {
	if a.Direction == "" {
		_, err := a.apply(ctx, "reveal", arguments{})
		return err
	}
	way, known := map[string]point{"up": {0, -1}, "down": {0, 1}, "left": {-1, 0}, "right": {1, 0}}[a.Direction]
	if !known {
		return protocol.Errorf(protocol.BadRequest,
			"there is no direction %q; use up, down, left or right", a.Direction)
	}
	view, _, err := a.measure(ctx)
	if err != nil {
		return err
	}
	at, err := a.aim(ctx, a.Ref, false)
	if err != nil {
		return err
	}
	at = cmp.Or(at, point{view.Width / 2, view.Height / 2})
	const mostOfView = 0.8
	if err := a.mouse(ctx, at, mouseEvent{Type: moved}); err != nil {
		return err
	}
	return do(ctx, a.tab.session, turnWheel, wheelEvent{
		mouseEvent: mouseEvent{Type: input.DispatchMouseEventTypeMouseWheel, X: at.X, Y: at.Y},
		DeltaX:     way.X * cmp.Or(float64(a.Pixels), mostOfView*view.Width),
		DeltaY:     way.Y * cmp.Or(float64(a.Pixels), mostOfView*view.Height),
	})
}

// measure returns the part of the page that is in view, and the whole.
func (a *action) measure(ctx context.Context) (view, whole page.Viewport, err error) {
	metrics, err := call(ctx, a.tab.session, page.GetLayoutMetrics, cdp.Empty{})
	if err != nil {
		return view, whole, err
	}
	seen, content := metrics.CSSVisualViewport, metrics.CSSContentSize
	if seen == nil || content == nil {
		return view, whole, errMalformed
	}
	view = page.Viewport{X: seen.PageX, Y: seen.PageY, Width: seen.ClientWidth, Height: seen.ClientHeight}
	return view, page.Viewport{Width: content.Width, Height: content.Height}, nil
}

// drag serves both kinds of page: those that follow the mouse, and those that use HTML's drag and drop.
// Chromium would hand the latter to the window system, so it is intercepted and played back.
func (a *action) drag(ctx context.Context) error {
	t := a.tab
	if _, err := a.locate(ctx, a.To); err != nil {
		return err
	}
	from, err := a.aim(ctx, a.Ref, true)
	if err != nil {
		return err
	}
	a.browser.locked(func() { t.dragged = nil })
	post(ctx, t.session, input.SetInterceptDrags, input.SetInterceptDragsParams{Enabled: true})
	defer post(ctx, t.session, input.SetInterceptDrags, input.SetInterceptDragsParams{})
	down := mouseEvent{Type: pressed, Button: input.MouseButtonLeft, Buttons: 1, ClickCount: 1}
	if err := a.mouse(ctx, from, mouseEvent{Type: moved}, down); err != nil {
		return err
	}
	to, err := a.carry(ctx, from)
	upErr := a.mouse(ctx, to, mouseEvent{Type: released, Button: input.MouseButtonLeft, ClickCount: 1})
	return cmp.Or(err, upErr)
}

// carry moves the pressed mouse to the request's target, drops what the page has picked up, and returns where it is.
func (a *action) carry(ctx context.Context, from point) (point, error) {
	const threshold, steps = 10, 4
	move := mouseEvent{Type: moved, Button: input.MouseButtonLeft, Buttons: 1}
	// The drag must begin before the target is scrolled into view.
	if err := a.mouse(ctx, point{from.X + threshold, from.Y}, move); err != nil {
		return from, err
	}
	to, err := a.aim(ctx, a.To, false)
	if err != nil {
		return from, err
	}
	for step := 1.0; step <= steps; step++ {
		at := point{from.X + (to.X-from.X)*step/steps, from.Y + (to.Y-from.Y)*step/steps}
		if err := a.mouse(ctx, at, move); err != nil {
			return at, err
		}
	}
	var data *input.DragData
	a.browser.locked(func() { data = a.tab.dragged })
	if data == nil {
		return to, nil
	}
	for _, kind := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
		event := input.DispatchDragEventParams{Type: kind, X: to.X, Y: to.Y, Data: data}
		if err := do(ctx, a.tab.session, input.DispatchDragEvent, event); err != nil {
			return to, err
		}
	}
	return to, nil
}
