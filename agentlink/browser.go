package agentlink

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/towline-dev/towline/protocol"
)

// Browser drives a Chromium in the sandbox, which starts with the first Navigate. Each method is one round
// trip and returns the page's new state, which may come with an error too. An element is named by its ref in
// a snapshot, such as "e5".
//
// The methods cover the common cases. [Browser.Do] takes every operation and option.
type Browser struct {
	client *Client
	tab    string
}

// Browser returns the sandbox's browser, whose methods act in whichever tab is current.
func (c *Client) Browser() Browser { return Browser{client: c} }

// Tab returns a Browser that acts in the named tab. With [protocol.NewTab], Navigate opens one.
func (b Browser) Tab(name string) Browser { return Browser{b.client, name} }

// Do sends one of the browser's operations, such as [protocol.OpBrowserHover].
func (b Browser) Do(ctx context.Context, op string, action protocol.Action) (*protocol.Page, error) {
	res, err := b.send(ctx, protocol.Request{Type: op, Action: action})
	return res.Page, err
}

// send never returns a nil result.
func (b Browser) send(ctx context.Context, req protocol.Request) (*protocol.Result, error) {
	if req.Tab == "" {
		req.Tab = b.tab
	}
	res, err := b.client.Do(ctx, &req)
	if res == nil {
		res = new(protocol.Result)
	}
	return res, err
}

// Navigate loads a URL as the sandbox sees it, so localhost is the sandbox's own.
func (b Browser) Navigate(ctx context.Context, url string) (*protocol.Page, error) {
	return b.Do(ctx, protocol.OpBrowserNavigate, protocol.Action{URL: url})
}

// Snapshot describes the page from its top.
func (b Browser) Snapshot(ctx context.Context) (*protocol.Page, error) {
	return b.Do(ctx, protocol.OpBrowserSnapshot, protocol.Action{})
}

// WaitFor waits up to ten seconds for the page to show a text.
func (b Browser) WaitFor(ctx context.Context, text string) (*protocol.Page, error) {
	return b.Do(ctx, protocol.OpBrowserWait, protocol.Action{Text: text})
}

// Click clicks an element.
func (b Browser) Click(ctx context.Context, ref string) (*protocol.Page, error) {
	return b.Do(ctx, protocol.OpBrowserClick, protocol.Action{Ref: ref})
}

// Type replaces the text of a field.
func (b Browser) Type(ctx context.Context, ref, text string) (*protocol.Page, error) {
	return b.Do(ctx, protocol.OpBrowserType, protocol.Action{Ref: ref, Text: text})
}

// Press presses keys in turn, as in "Control+a Backspace".
func (b Browser) Press(ctx context.Context, keys string) (*protocol.Page, error) {
	return b.Do(ctx, protocol.OpBrowserPress, protocol.Action{Keys: keys})
}

// Drag drops one element on another.
func (b Browser) Drag(ctx context.Context, ref, onto string) (*protocol.Page, error) {
	res, err := b.send(ctx, protocol.Request{Type: protocol.OpBrowserDrag, To: onto, Action: protocol.Action{Ref: ref}})
	return res.Page, err
}

// Download clicks an element, and saves the file that this brings at a path of the workspace. With no
// ref, it saves the oldest of [protocol.Page.Downloads].
func (b Browser) Download(ctx context.Context, ref, path string) (Outcome, error) {
	req := protocol.Request{Type: protocol.OpBrowserDownload, Path: path, Action: protocol.Action{Ref: ref}}
	res, err := b.send(ctx, req)
	return outcomeOf(res), err
}

// Evaluate runs JavaScript in the page, and decodes its value into value unless that is nil.
func (b Browser) Evaluate(ctx context.Context, script string, value any) error {
	res, err := b.send(ctx, protocol.Request{
		Type: protocol.OpBrowserEvaluate, Length: protocol.MaxSnapshot, Action: protocol.Action{Script: script},
	})
	if err != nil || value == nil {
		return err
	}
	if res.Truncated {
		return protocol.Errorf(protocol.TooLarge, "the script's value has over %d bytes", protocol.MaxSnapshot)
	}
	if err := json.Unmarshal([]byte(res.Text), value); err != nil {
		return fmt.Errorf("decode the script's value %.100s: %w", res.Text, err)
	}
	return nil
}

// Screenshot returns a PNG of the view, or a JPEG where that would be too large. Of options it
// reads Ref, FullPage and OCR, which gives text.
func (b Browser) Screenshot(ctx context.Context, options protocol.Action) (image []byte, text string, err error) {
	res, err := b.send(ctx, protocol.Request{Type: protocol.OpBrowserScreenshot, Action: options})
	return res.Content, res.Text, err
}

// Close closes the tab that [Browser.Tab] named, or else the whole browser, which forgets its cookies.
func (b Browser) Close(ctx context.Context) error {
	_, err := b.Do(ctx, protocol.OpBrowserClose, protocol.Action{})
	return err
}
