package agentlink

import (
	"context"

	"github.com/towline-dev/towline/protocol"
)

// Desktop drives a virtual display in the sandbox, which starts with Start or the first input. Points count
// pixels from the top left of a screenshot. A command shows its windows there if its DISPLAY is
// [protocol.Desktop.Display], and so does a [Browser] that starts while it runs.
//
// The methods cover the common cases. [Desktop.Do] takes every operation and option.
type Desktop struct{ client *Client }

// Desktop returns the sandbox's desktop.
func (c *Client) Desktop() Desktop { return Desktop{c} }

// Start starts the desktop, unless it is running, and describes it. Zero stands for the size that it has,
// or else 1280 by 800.
func (d Desktop) Start(ctx context.Context, width, height int) (*protocol.Desktop, error) {
	size := protocol.Action{Width: width, Height: height}
	res, err := d.client.Do(ctx, &protocol.Request{Type: protocol.OpDesktopStart, Action: size})
	if err != nil {
		return nil, err
	}
	if res.Desktop == nil {
		return nil, malformed(protocol.OpDesktopStart, "desktop")
	}
	return res.Desktop, nil
}

// Do sends one of the desktop's operations, such as [protocol.OpDesktopDrag].
func (d Desktop) Do(ctx context.Context, op string, action protocol.Action) error {
	_, err := d.client.Do(ctx, &protocol.Request{Type: op, Action: action})
	return err
}

// Screenshot returns a PNG of the screen, or a JPEG where that would be too large. Of options it reads OCR,
// which gives text.
func (d Desktop) Screenshot(ctx context.Context, options protocol.Action) (image []byte, text string, err error) {
	res, err := d.client.Do(ctx, &protocol.Request{Type: protocol.OpDesktopScreenshot, Action: options})
	if res == nil {
		return nil, "", err
	}
	return res.Content, res.Text, err
}

// Click clicks the left button at a point.
func (d Desktop) Click(ctx context.Context, x, y int) error {
	return d.Do(ctx, protocol.OpDesktopClick, protocol.Action{X: x, Y: y})
}

// Type types into the window that has the focus.
func (d Desktop) Type(ctx context.Context, text string) error {
	return d.Do(ctx, protocol.OpDesktopType, protocol.Action{Text: text})
}

// Press presses keys in turn, as in "Control+a Backspace".
func (d Desktop) Press(ctx context.Context, keys string) error {
	return d.Do(ctx, protocol.OpDesktopPress, protocol.Action{Keys: keys})
}

// Stop ends the desktop, which closes its windows.
func (d Desktop) Stop(ctx context.Context) error {
	return d.Do(ctx, protocol.OpDesktopStop, protocol.Action{})
}
