//go:build linux

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/chromedp/cdproto/dom"
	js "github.com/chromedp/cdproto/runtime"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// finish calls or awaits a script's value, and writes it as JSON, cut before it leaves the page.
const finish = `async function () {
	const value = await (typeof this === "function" ? this() : this);
	const plain = (key, part) =>
		part instanceof Element ? part.outerHTML :
		part instanceof Set || part instanceof Map || part instanceof NodeList ? [...part] :
		part instanceof Error || typeof part === "bigint" ? String(part) : part;
	return (JSON.stringify(value, plain) ?? "undefined").slice(0, %d);
}`

// evaluate runs a script among the page's own variables.
func (a *action) evaluate(ctx context.Context) error {
	value, err := a.runScript(ctx)
	if err == nil && value.ObjectID != "" {
		value, err = a.callOn(ctx, value.ObjectID, fmt.Sprintf(finish, a.room()+1))
		if err == nil {
			a.Result.Text = display(value)
		}
	} else if err == nil {
		a.Result.Text = primitive(value)
	}
	if isRefusal(err) {
		return protocol.Errorf(protocol.Interrupted, "the script gave no value: %v", err)
	}
	a.Result.Truncated = len(a.Result.Text) > a.room()
	a.Result.Text = family.Cut(a.Result.Text, max(a.room(), maxID))
	return err
}

func primitive(value *js.RemoteObject) string {
	if value.Type != "string" {
		return display(value)
	}
	// The browser's JSON escapes every character beyond ASCII.
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(display(value)) // any string has a JSON form
	return strings.TrimSpace(text.String())
}

func (a *action) runScript(ctx context.Context) (*js.RemoteObject, error) {
	if a.Ref == "" {
		// As in a console, the script may await, and declare a name again.
		params := js.EvaluateParams{
			Expression: a.Script, ReplMode: new(true), UserGesture: new(true), ObjectGroup: objectGroup,
		}
		result, err := call(ctx, a.tab.session, js.Evaluate, params)
		if err == nil && isFunctionBody(result.ExceptionDetails) {
			params.Expression = "(async () => {\n" + a.Script + "\n})"
			result, err = call(ctx, a.tab.session, js.Evaluate, params)
		}
		return valueOf(result.Result, result.ExceptionDetails, err)
	}
	node, err := a.nodeOf(ctx, a.Ref)
	if err != nil {
		return nil, err
	}
	resolved, err := call(ctx, a.tab.session, dom.ResolveNode,
		dom.ResolveNodeParams{BackendNodeID: node.BackendNodeID, ObjectGroup: objectGroup})
	element, err := valueOf(resolved.Object, nil, err)
	if err != nil {
		return nil, err
	}
	return a.callOn(ctx, element.ObjectID, "function () { const element = this; const value = (\n"+
		strings.TrimRight(a.Script, "; \n")+"\n); return typeof value === 'function' ? value(element) : value }")
}

// isFunctionBody reports whether a script was refused for its return statement, before any of it ran.
// An error that is thrown later has a stack after these words.
func isFunctionBody(exception *js.ExceptionDetails) bool {
	return exception != nil && exception.Exception != nil &&
		exception.Exception.Description == "SyntaxError: Illegal return statement"
}

func (a *action) callOn(ctx context.Context, object js.RemoteObjectID, function string) (*js.RemoteObject, error) {
	result, err := call(ctx, a.tab.session, js.CallFunctionOn, js.CallFunctionOnParams{
		ObjectID: object, FunctionDeclaration: function, AwaitPromise: new(true), UserGesture: new(true),
	})
	return valueOf(result.Result, result.ExceptionDetails, err)
}

func valueOf(value *js.RemoteObject, exception *js.ExceptionDetails, err error) (*js.RemoteObject, error) {
	switch {
	case err != nil:
		return nil, err
	case exception != nil:
		return nil, protocol.Errorf(protocol.BadRequest, "the script threw %s", thrown(exception))
	case value == nil:
		return nil, errMalformed
	}
	return value, nil
}
