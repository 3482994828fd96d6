//go:build linux

package browser

import (
	"bytes"
	"context"
	"fmt"
	"image/jpeg"
	"image/png"
	"math"

	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/page"

	"github.com/towline-dev/towline/daemon/internal/programs"
	"github.com/towline-dev/towline/protocol"
)

func (a *action) screenshot(ctx context.Context) error {
	if err := a.awaitLoad(ctx); err != nil {
		return err
	}
	params, err := a.framing(ctx)
	if err != nil {
		return err
	}
	picture, err := a.capture(ctx, params)
	if err == errTooLarge || len(picture) > protocol.MaxScreenshot {
		params.Format, params.Quality = page.CaptureScreenshotFormatJpeg, new(int64(60))
		picture, err = a.capture(ctx, params)
	}
	if err == errInterrupted {
		return protocol.Errorf(protocol.Conflict, "no screenshot was taken, because the page closed or opened a dialog")
	}
	if err != nil {
		return err
	}
	if len(picture) > protocol.MaxScreenshot {
		return protocol.Errorf(protocol.TooLarge, "the screenshot has %d bytes and the limit is %d; "+
			"take one of the view, or of an element", len(picture), protocol.MaxScreenshot)
	}
	if a.Fits != nil {
		if err := a.Fits(int64(len(picture))); err != nil {
			return err
		}
	}
	a.Result.Content = picture
	if a.OCR {
		a.Result.Text, err = programs.ReadText(ctx, a.box, picture)
	}
	return err
}

// capture returns a picture whose header is sound, since the owner's console and a model's API will be given it.
func (a *action) capture(ctx context.Context, params page.CaptureScreenshotParams) ([]byte, error) {
	shot, err := call(ctx, a.tab.session, page.CaptureScreenshot, params)
	if err != nil {
		return nil, err
	}
	readHeader := png.DecodeConfig
	if params.Format == page.CaptureScreenshotFormatJpeg {
		readHeader = jpeg.DecodeConfig
	}
	size, err := readHeader(bytes.NewReader(shot.Data))
	if err != nil || max(size.Width, size.Height) > protocol.MaxScreenshotSide {
		return nil, errMalformed
	}
	return shot.Data, nil
}

// framing says what part of the page the request asks for.
func (a *action) framing(ctx context.Context) (params page.CaptureScreenshotParams, err error) {
	if a.Ref == "" && !a.FullPage {
		return params, nil
	}
	var box page.Viewport
	if a.Ref != "" {
		box, err = a.boxOfElement(ctx)
		if err != nil {
			return params, err
		}
	}
	view, clip, err := a.measure(ctx)
	if err != nil {
		return params, err
	}
	if a.Ref != "" {
		clip = page.Viewport{X: view.X + box.X, Y: view.Y + box.Y, Width: box.Width, Height: box.Height}
	}
	if max(clip.Width, clip.Height) > protocol.MaxScreenshotSide {
		a.Notice(fmt.Sprintf("The screenshot stops at %d pixels, of %.0f by %.0f.",
			protocol.MaxScreenshotSide, clip.Width, clip.Height))
	}
	clip.Width = min(math.Ceil(clip.Width), protocol.MaxScreenshotSide)
	clip.Height = min(math.Ceil(clip.Height), protocol.MaxScreenshotSide)
	clip.Scale = 1
	return page.CaptureScreenshotParams{
		Clip: &clip, CaptureBeyondViewport: new(clip.Width > view.Width || clip.Height > view.Height),
	}, nil
}

// boxOfElement scrolls the request's element into view, and returns its place there.
func (a *action) boxOfElement(ctx context.Context) (box page.Viewport, err error) {
	node, err := a.nodeOf(ctx, a.Ref)
	if err != nil {
		return box, err
	}
	post(ctx, a.tab.session, dom.ScrollIntoViewIfNeeded,
		dom.ScrollIntoViewIfNeededParams{BackendNodeID: node.BackendNodeID})
	found, err := call(ctx, a.tab.session, dom.GetBoxModel, dom.GetBoxModelParams{BackendNodeID: node.BackendNodeID})
	if err != nil && !isRefusal(err) {
		return box, err
	}
	if found.Model != nil && len(found.Model.Border) == 8 {
		q := found.Model.Border // four corners, each as x and y
		box.X, box.Y = min(q[0], q[2], q[4], q[6]), min(q[1], q[3], q[5], q[7])
		box.Width, box.Height = max(q[0], q[2], q[4], q[6])-box.X, max(q[1], q[3], q[5], q[7])-box.Y
	}
	if box.Width < 1 || box.Height < 1 {
		return box, protocol.Errorf(protocol.Conflict, "%s is not visible", a.Ref)
	}
	return box, nil
}
