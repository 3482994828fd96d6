// Package mcpserver offers the tools of agentlink/tools over the Model Context
// Protocol, on standard input and output or on streamable HTTP.
package mcpserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/internal/text/tasklabel"
	"github.com/towline-dev/towline/internal/text/version"
	"github.com/towline-dev/towline/protocol"
)

const (
	// idleSession is how long an HTTP session outlives its last request.
	idleSession = 24 * time.Hour
	// firstStateless is the revision of MCP that dropped sessions.
	firstStateless = "2026-07-28"
)

// newServer returns a server whose calls end when ctx does. Unless the set names a task,
// each session is one. Clients that have no session cannot be told apart, and share one.
func newServer(ctx context.Context, set tools.Set) *mcp.Server {
	sharedTask := tasklabel.New("mcp")
	self := &mcp.Implementation{Name: "towline", Title: "Towline", Version: version.String()}
	offer := learnOffer(ctx, set)
	server := mcp.NewServer(self, &mcp.ServerOptions{
		// Once the list is known it never changes, so no client need hold a request open to hear of that.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: offer.mayChange()}},
	})
	server.AddReceivingMiddleware(offer.instruct)
	handle := func(call context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		call, cancel := context.WithCancel(call)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		set := set
		set.Task = cmp.Or(set.Task, sessionTask(req), sharedTask)
		progress, stop := reportProgress(call, req)
		result := set.Call(call, tools.Call{Name: req.Params.Name, Input: req.Params.Arguments, Progress: progress})
		stop()
		content := []mcp.Content{&mcp.TextContent{Text: result.Text}}
		if owed := offer.takeOwed(); owed != "" {
			content = append(content, &mcp.TextContent{Text: owed})
		}
		if result.Image != nil {
			content = append(content, &mcp.ImageContent{Data: result.Image, MIMEType: result.MediaType})
		}
		return &mcp.CallToolResult{Content: content, IsError: result.IsError}, nil
	}
	add := func(tool tools.Tool) {
		server.AddTool(&mcp.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: tool.Schema,
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint: tool.ReadOnly, IdempotentHint: tool.ReadOnly,
				DestructiveHint: new(!tool.ReadOnly), OpenWorldHint: new(tool.RunsCode),
			},
		}, handle)
	}
	offer.publish(ctx, add, server.RemoveTools)
	return server
}

// sessionTask names the task of a request's HTTP session, or returns "" if it has none.
func sessionTask(req *mcp.CallToolRequest) string {
	if req.Extra == nil || req.Extra.Header.Get("Mcp-Session-Id") == "" {
		return ""
	}
	// The id lets its holder into the session, so no part of it is shown.
	return tasklabel.Of("mcp", fmt.Sprintf("%x", sha256.Sum256([]byte(req.Session.ID()))))
}

// Serve answers one client on a pair of streams, until its input or ctx ends.
func Serve(ctx context.Context, set tools.Set, in io.Reader, out io.Writer) error {
	err := newServer(ctx, set).Run(ctx, &stdio{in: in, out: out})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Handler serves streamable HTTP to bearers of token. Its calls end when ctx does.
func Handler(ctx context.Context, set tools.Set, token string) http.Handler {
	server := newServer(ctx, set)
	streamable := func(stateless bool) http.Handler {
		options := &mcp.StreamableHTTPOptions{
			Stateless: stateless, SessionTimeout: idleSession,
			MaxRequestBodyBytes: protocol.MaxMessage, PropagateRequestCancellation: true,
		}
		return limitBody(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
	}
	// Older clients need a session to cancel a call, and newer ones cannot have one.
	withSessions, withoutSessions := streamable(false), streamable(true)
	want := sha256.Sum256([]byte(token))
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(given))
		switch {
		case token == "" || !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			w.Header().Set("WWW-Authenticate", `Bearer realm="towline"`)
			http.Error(w, "send the header Authorization: Bearer TOKEN, with the token of towline mcp",
				http.StatusUnauthorized)
		case r.Header.Get("Mcp-Protocol-Version") >= firstStateless:
			withoutSessions.ServeHTTP(w, r)
		default:
			withSessions.ServeHTTP(w, r)
		}
	}))
}
