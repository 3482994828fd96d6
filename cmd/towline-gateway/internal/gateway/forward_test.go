//go:build linux

package gateway

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/protocol"
)

// scripted is a daemon whose answers a test writes.
type scripted func(context.Context, *protocol.Request) *protocol.Result

func (s scripted) Do(ctx context.Context, req *protocol.Request) *protocol.Result { return s(ctx, req) }

// scriptedHost starts that daemon in place of a real one.
type scriptedHost struct {
	hosted.Host
	daemon scripted
}

func (h scriptedHost) Start(context.Context, string, hosted.Policy, bool) (hosted.Box, error) {
	return scriptedBox{agentlink.NewClient(h.daemon)}, nil
}

type scriptedBox struct{ client *agentlink.Client }

func (b scriptedBox) Client() *agentlink.Client  { return b.client }
func (b scriptedBox) Handler() agentlink.Handler { return nil } // only a cluster asks
func (b scriptedBox) Err() error                 { return nil }
func (b scriptedBox) Close() error               { return b.client.Close() }

func withDaemon(daemon scripted) func(*Config) {
	return func(c *Config) { c.Fleet.Host = scriptedHost{c.Fleet.Host, daemon} }
}

func withoutHost(c *Config) { c.Fleet.Host = nil }

// echoGuard stands for a newer daemon. It returns each request's "guard" as "guarded".
func echoGuard(ctx context.Context, req *protocol.Request) *protocol.Result {
	result := &protocol.Result{ID: req.ID, OK: true, Unknown: map[string]json.RawMessage{}}
	if guard := req.Unknown["guard"]; guard != nil {
		result.Unknown["guarded"] = guard
	}
	for _, step := range req.Requests {
		result.Results = append(result.Results, echoGuard(ctx, step))
	}
	return result
}

func TestUnknownMembersAndOperationsAreForwarded(t *testing.T) {
	alice := start(t, withDaemon(echoGuard)).as("alice", auth.User)
	id := alice.acquire(nil)
	const request = `{"type":"batch","guard":{"n":12345678901234567890},"requests":[
		{"type":"fs.remove","path":"a","guard":"known"},{"type":"fs.future","guard":["new"]}]}`
	rpc := alice.with("Content-Type", jsonType)
	for way, result := range map[string]string{
		"REST": string(alice.ok("POST sessions/"+id+"/call", request).body),
		"RPC":  rpc.ok("POST "+pb.GatewayCallProcedure, object{"sandbox_id": id, "request_json": request}).text("resultJson"),
	} {
		for _, guard := range []string{`{"n":12345678901234567890}`, `"known"`, `["new"]`} {
			if !strings.Contains(result, `"guarded":`+guard) {
				t.Errorf("%s lost %s: %s", way, guard, result)
			}
		}
	}
}

// A daemon that matches names in any case must not see a second type or scope.
func TestForwardedMembersCannotOverrideWhatWasChecked(t *testing.T) {
	sent := make(chan *protocol.Request, 1)
	w := start(t, withDaemon(func(_ context.Context, req *protocol.Request) *protocol.Result {
		sent <- req
		return &protocol.Result{ID: req.ID, OK: true}
	}))
	call := "POST sessions/" + w.as("alice", auth.User).acquire(nil) + "/call"
	viewer := w.as("alice", auth.Viewer)
	for _, member := range []string{`"TYPE":"fs.remove"`, `"Scope":"another's"`, `"ſcope":"another's"`} {
		a := viewer.send(call, `{`+member+`,"type":"fs.read","path":"file"}`)
		if a.status != 200 {
			t.Fatalf("%s: status %d, %s", member, a.status, a.body)
		}
		data, _ := (<-sent).MarshalJSON()
		var seen struct{ Type, Scope string }
		err := json.Unmarshal(data, &seen)
		if err != nil || seen.Type != "fs.read" || !strings.HasPrefix(seen.Scope, "gateway-") {
			t.Errorf("%s was passed on as %s", member, data)
		}
	}
}

func TestAnUnknownOperationWithAnIDOutlivesItsCaller(t *testing.T) {
	began, hungUp := make(chan context.Context), make(chan struct{})
	w := start(t, withDaemon(func(ctx context.Context, req *protocol.Request) *protocol.Result {
		began <- ctx
		<-hungUp
		return &protocol.Result{ID: req.ID, OK: true}
	}))
	defer close(hungUp)
	id := w.as("alice", auth.User).acquire(nil)
	caller, hangUp := context.WithCancel(auth.With(t.Context(), auth.Caller{User: "alice", Role: auth.User}))
	go func() { _, _ = w.service.Pass(caller, id, []byte(`{"type":"fs.future","id":"once"}`), nil) }()
	running := <-began
	hangUp()
	if running.Err() != nil {
		t.Error("the request was canceled, so its retry would not find a result")
	}
}
