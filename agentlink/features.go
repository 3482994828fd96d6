package agentlink

import (
	"context"
	"slices"

	"github.com/towline-dev/towline/protocol"
)

// newerMembers are those of a request that a daemon heeds only if hello lists them among its features.
var newerMembers = []struct {
	name, instead string
	given         func(*protocol.Request) bool
}{
	{"charset", "convert the file with iconv", func(r *protocol.Request) bool { return r.Charset != "" }},
	{"multiline", "search for one line with context", func(r *protocol.Request) bool { return r.Multiline }},
	{"output", "search without it", func(r *protocol.Request) bool {
		return r.Output != "" && r.Output != protocol.OutputLines
	}},
}

// checkFeatures refuses a request with a member that the daemon would ignore. It asks each
// time, since the owner may start another version while the client lives.
func (c *Client) checkFeatures(ctx context.Context, req *protocol.Request) (err error) {
	var hello *protocol.Hello
	for _, member := range newerMembers {
		if req.Type == protocol.OpHello || !inAnyStep(req, member.given) {
			continue
		}
		if hello == nil {
			hello, err = c.Hello(ctx)
		}
		if err != nil {
			return err
		}
		if !slices.Contains(hello.Features, member.name) {
			return protocol.Errorf(protocol.BadRequest, "the daemon (version %s) is too old for %s, so nothing "+
				"was done; ask the owner to upgrade Towline, or %s", hello.Daemon, member.name, member.instead)
		}
	}
	return nil
}

func inAnyStep(req *protocol.Request, given func(*protocol.Request) bool) bool {
	inStep := func(step *protocol.Request) bool { return inAnyStep(step, given) }
	return req != nil && (given(req) || slices.ContainsFunc(req.Requests, inStep))
}
