//go:build linux

package browser

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// Limits on the outline of a whole page, of which a snapshot is a part.
const (
	maxOutline = 2 << 20 // bytes
	maxLines   = 100_000
	maxFrames  = 50
)

// An outline gathers the lines of a document and its frames.
type outline struct {
	lines []string
	size  int
	title string
	// middle is the line that is in the middle of the view.
	middle int
	frames []*frame
	// visits counts the frames that were tried, whether or not they answered.
	visits int
}

// A part is what page/snapshot.js gives for one document.
type part struct {
	Text, Title string
	Middle      int
	NextRef     int64
	Frames      []struct {
		Line int
		Ref  string
	}
}

func (o *outline) full() bool { return o.size >= maxOutline || len(o.lines) >= maxLines }

// snapshot describes the tab. The request's ref and offset narrow that only in a browser.snapshot that is to succeed.
func (a *action) snapshot(ctx context.Context, asAsked bool) error {
	asAsked = asAsked && a.Type == protocol.OpBrowserSnapshot
	root := element{frame: a.tab.mainFrame()}
	var refErr error
	if asAsked && a.Ref != "" {
		found, err := a.locate(ctx, a.Ref)
		if err != nil && !errors.Is(err, protocol.NotFound) {
			return err
		}
		if err == nil {
			root = found
		}
		refErr = err
	}
	var o outline
	if err := a.gather(ctx, &o, root, "", true); err != nil {
		return err
	}
	if root.ref == "" {
		a.tab.frames = nil
	}
	a.tab.frames = slices.Concat(o.frames, a.tab.frames)
	a.tab.frames = a.tab.frames[:min(len(a.tab.frames), maxFrames)]

	first := 0
	switch {
	case asAsked:
		first = int(min(a.Offset, int64(len(o.lines))))
	case o.size > a.room():
		first = o.startAround(a.room())
	}
	text, next := o.window(first, a.room())
	a.page = protocol.Page{Title: o.title, Snapshot: text, Offset: int64(first), Next: int64(next)}
	if o.full() && next == 0 {
		a.Notice("The page goes on beyond what a snapshot covers; read the rest with a script.")
	}
	a.browser.locked(func() { a.browser.shown = text })
	return refErr
}

// room is the most bytes of a snapshot, or of a script's value.
func (a *action) room() int {
	return int(min(cmp.Or(a.Length, protocol.DefaultSnapshot), protocol.MaxSnapshot))
}

// gather adds an element's lines, or with no ref a whole document's. inView says that the middle of the view is there.
func (a *action) gather(ctx context.Context, o *outline, root element, indent string, inView bool) error {
	f := a.family
	p, err := ask[part](ctx, a, root.frame, "snapshot",
		arguments{"ref": root.ref, "firstRef": f.lastRef + 1, "room": maxOutline - o.size, "length": a.room()})
	if err != nil {
		return err
	}
	f.lastRef = min(max(p.NextRef-1, f.lastRef), f.lastRef+maxOutline)
	if root.parent == nil {
		o.title = family.Cut(p.Title, maxTitle)
	}
	number := 0
	for line := range strings.Lines(p.Text) {
		if o.full() {
			break
		}
		isMiddle := inView && number == p.Middle
		if isMiddle {
			o.middle = len(o.lines)
		}
		line = indent + strings.TrimSuffix(line, "\n")
		o.lines = append(o.lines, line)
		o.size += len(line) + 1
		if len(p.Frames) > 0 && p.Frames[0].Line == number {
			deeper := strings.Repeat(" ", len(line)-len(strings.TrimLeft(line, " "))+2)
			if err := a.gatherFrame(ctx, o, element{root.frame, p.Frames[0].Ref}, deeper, isMiddle); err != nil {
				return err
			}
			p.Frames = p.Frames[1:]
		}
		number++
	}
	return nil
}

// gatherFrame adds the document within an element. One that is just loading or leaving stays empty.
func (a *action) gatherFrame(ctx context.Context, o *outline, owner element, indent string, inView bool) error {
	if o.visits == maxFrames || o.full() || len(owner.ref) > maxID {
		return nil
	}
	o.visits++
	node, err := a.node(ctx, owner)
	if err == nil && node.FrameID != "" && len(node.FrameID) <= maxID {
		child := &frame{id: node.FrameID, parent: owner.frame, ref: owner.ref}
		o.frames = append(o.frames, child)
		err = a.gather(ctx, o, element{frame: child}, indent, inView)
	}
	if isRefusal(err) || errors.Is(err, protocol.NotFound) {
		return nil
	}
	return err
}

// startAround returns the first line of a window that holds what is in view.
func (o *outline) startAround(room int) int {
	after := 0
	for _, line := range o.lines[o.middle:] {
		after += len(line) + 1
	}
	first := o.middle
	for before := max(room/2, room-after); first > 0 && len(o.lines[first-1]) < before; first-- {
		before -= len(o.lines[first-1]) + 1
	}
	return first
}

// window returns the lines from first that fit, and the number of the next, which is 0 at the end.
func (o *outline) window(first, room int) (text string, next int) {
	next = first
	for left := room + 1; next < len(o.lines) && (next == first || len(o.lines[next]) < left); next++ {
		left -= len(o.lines[next]) + 1
	}
	text = family.Cut(strings.Join(o.lines[first:next], "\n"), max(room, maxID))
	if next == len(o.lines) {
		next = 0
	}
	return text, next
}
