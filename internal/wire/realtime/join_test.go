package realtime

import (
	"context"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// FuzzServerFrames gives a join two frames of the server's choosing.
func FuzzServerFrames(f *testing.F) {
	const accept = `["1","1","t","phx_reply",{"status":"ok","response":{"towline_limits":{"max_payload":1}}}]`
	f.Add(accept, accept)
	f.Add(`["1","1","t","phx_reply",{"status":"error","response":{"reason":"Unauthorized: \u001b the-key"}}]`, accept)
	f.Add(accept, `["1",null,"t","system",{"extension":"system","status":"error","message":"the-key\n"}]`)
	f.Add(accept, `[null,null,"t","presence_diff",{"joins":{"k":{"metas":[{"phx_ref":"1"},7]}},"leaves":null}]`)
	f.Add(accept, `[null,null,"t","broadcast",{"event":"e","payload":[]}]`)
	f.Fuzz(func(t *testing.T, first, second string) {
		ch := &Channel{config: ChannelConfig{OnMessage: func(Message) {}}}
		j := newJoin(ch, newConn(nil, &dialer{Config: Config{Key: "the-key"}}))
		for _, text := range []string{first, second} {
			if frame, err := phoenix.Decode(phoenix.V2, false, []byte(text)); err == nil {
				j.handle(frame)
			}
		}
		if err := context.Cause(j.life); err != nil &&
			(strings.Contains(err.Error(), "the-key") || strings.ContainsAny(err.Error(), "\x1b\n")) {
			t.Errorf("an unsafe error: %q", err)
		}
	})
}
