//go:build linux

package browser

import (
	"context"
	_ "embed"
	"encoding/json"
	"slices"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/page"
	js "github.com/chromedp/cdproto/runtime"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

var (
	//go:embed page/names.js
	namesScript string
	//go:embed page/snapshot.js
	snapshotScript string
	//go:embed page/actions.js
	actionsScript string
)

// objectGroup holds the handles that an action gets, until it ends.
const objectGroup = "towline"

// A frame is the place of a document. The tab's own has no parent.
type frame struct {
	id     cdp.FrameID
	parent *frame
	// ref names its element in the parent.
	ref string
}

func (t *tab) mainFrame() *frame { return &frame{id: cdp.FrameID(t.target)} }

// An element is a ref, and the frame that knows it.
type element struct {
	*frame
	ref string
}

// arguments are the input of a function in page/actions.js.
type arguments map[string]any

// A reply is its output.
type reply struct {
	Stale bool
	// Problem says what is wrong with the element, and Final that waiting will not help.
	Problem string
	Final   bool
	Done    bool
	point
}

type point struct{ X, Y float64 }

// invoke calls a function of the page's scripts, which it sends along so that no document is without them.
func (a *action) invoke(
	ctx context.Context, f *frame, name string, in arguments, byValue bool,
) (*js.RemoteObject, error) {
	world, err := call(ctx, a.tab.session, page.CreateIsolatedWorld,
		page.CreateIsolatedWorldParams{FrameID: f.id, WorldName: "towline"})
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal([]any{name, in})
	if err != nil {
		return nil, err
	}
	// An element's id would shadow a plain name.
	function := `function (call) { return (globalThis[Symbol.for("towline")] ??= (() => {` +
		namesScript + snapshotScript + actionsScript + `})())(...call) }`
	result, err := call(ctx, a.tab.session, js.CallFunctionOn, js.CallFunctionOnParams{
		FunctionDeclaration: function, Arguments: []*js.CallArgument{{Value: encoded}},
		ExecutionContextID: world.ExecutionContextID, ObjectGroup: objectGroup,
		AwaitPromise: new(true), ReturnByValue: new(byValue),
	})
	switch {
	case err != nil:
		return nil, err
	case result.ExceptionDetails != nil:
		return nil, &refusal{thrown(result.ExceptionDetails)}
	case result.Result == nil:
		return nil, errMalformed
	}
	return result.Result, nil
}

// ask is invoke for a function that returns JSON.
func ask[Out any](ctx context.Context, a *action, f *frame, name string, in arguments) (out Out, err error) {
	result, err := a.invoke(ctx, f, name, in, true)
	if err == nil && json.Unmarshal(result.Value, &out) != nil {
		err = errMalformed
	}
	return out, err
}

func (a *action) releaseObjects(ctx context.Context, t *tab) {
	post(ctx, t.session, js.ReleaseObjectGroup, js.ReleaseObjectGroupParams{ObjectGroup: objectGroup})
}

func stale(ref string) error {
	return protocol.Errorf(protocol.NotFound,
		"%q is not on the page, which may have changed since; use a ref from its latest snapshot, such as e5", ref)
}

// locate finds the frame that has the element.
func (a *action) locate(ctx context.Context, ref string) (element, error) {
	for _, f := range slices.Concat([]*frame{a.tab.mainFrame()}, a.tab.frames) {
		r, err := ask[reply](ctx, a, f, "has", arguments{"ref": ref})
		if err != nil && !isRefusal(err) {
			return element{}, err
		}
		if err == nil && !r.Stale {
			return element{f, ref}, nil
		}
	}
	return element{}, stale(ref)
}

// askOf calls a function about an element.
func (a *action) askOf(ctx context.Context, e element, name string, in arguments) (reply, error) {
	in["ref"] = e.ref
	r, err := ask[reply](ctx, a, e.frame, name, in)
	if err == nil && r.Stale {
		err = stale(e.ref)
	}
	return r, err
}

// insist repeats an attempt for a while, since a page often needs a moment to make an element usable.
func (a *action) insist(ctx context.Context, ref string, attempt func() (reply, error)) (reply, error) {
	const patience, pause = 2 * time.Second, 50 * time.Millisecond
	began := time.Now()
	for {
		r, err := attempt()
		switch {
		case err != nil || r.Problem == "":
			return r, err
		case r.Final:
			return r, protocol.Errorf(protocol.BadRequest, "%s %s", ref, family.Cut(r.Problem, maxText))
		case time.Since(began) > patience:
			return r, protocol.Errorf(protocol.Conflict, "nothing was done: %s %s", ref, family.Cut(r.Problem, maxText))
		}
		if err := sleep(ctx, pause); err != nil {
			return r, err
		}
	}
}

// apply finds the request's element, and insists on one function.
func (a *action) apply(ctx context.Context, name string, in arguments) (reply, error) {
	e, err := a.locate(ctx, a.Ref)
	if err != nil {
		return reply{}, err
	}
	return a.insist(ctx, e.ref, func() (reply, error) { return a.askOf(ctx, e, name, in) })
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// node returns the element as the browser's own commands know it.
func (a *action) node(ctx context.Context, e element) (*cdp.Node, error) {
	object, err := a.invoke(ctx, e.frame, "element", arguments{"ref": e.ref}, false)
	if err != nil {
		return nil, err
	}
	if object.Subtype != "node" {
		return nil, stale(e.ref)
	}
	described, err := call(ctx, a.tab.session, dom.DescribeNode,
		dom.DescribeNodeParams{ObjectID: object.ObjectID, Depth: new(int64(0))})
	if err == nil && described.Node == nil {
		err = errMalformed
	}
	return described.Node, err
}

// nodeOf is node for a ref that has not been located.
func (a *action) nodeOf(ctx context.Context, ref string) (*cdp.Node, error) {
	e, err := a.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	return a.node(ctx, e)
}
