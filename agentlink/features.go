package agentlink

import (
	"context"
	"slices"

	"github.com/towline-dev/towline/protocol"
)

// checkFeatures refuses a request with a member that the daemon would ignore. It asks each
// time, since the owner may start another version while the client lives.
func (c *Client) checkFeatures(ctx context.Context, req *protocol.Request) error {
	if req.Type == protocol.OpHello || !namesCharset(req) {
		return nil
	}
	hello, err := c.Hello(ctx)
	if err != nil || slices.Contains(hello.Features, "charset") {
		return err
	}
	return protocol.Errorf(protocol.BadRequest, "the daemon (version %s) is too old for charset, so nothing "+
		"was done; ask the owner to upgrade Towline, or convert the file with iconv", hello.Daemon)
}

func namesCharset(req *protocol.Request) bool {
	return req != nil && (req.Charset != "" || slices.ContainsFunc(req.Requests, namesCharset))
}
