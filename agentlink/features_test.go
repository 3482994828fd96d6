package agentlink

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/towline-dev/towline/protocol"
)

// olderDaemon lists no features, and counts the other requests that it is sent.
type olderDaemon struct{ requests int }

func (d *olderDaemon) Do(_ context.Context, req *protocol.Request) *protocol.Result {
	if req.Type == protocol.OpHello {
		return &protocol.Result{OK: true, Hello: &protocol.Hello{Protocol: 1, Daemon: "old"}}
	}
	d.requests++
	return &protocol.Result{OK: true}
}

func TestMembersAreNotSentToADaemonThatWouldIgnoreThem(t *testing.T) {
	daemon := &olderDaemon{}
	client := NewClient(daemon)
	defer client.Close()
	_, _, editErr := client.Edit(t.Context(), "f", Replacement{Old: "a", New: "数", Charset: "gbk"})
	_, _, grepErr := client.Grep(t.Context(), Search{Pattern: "数", Charset: "gbk"})
	_, batchErr := client.Batch(t.Context(), &protocol.Request{Type: protocol.OpGrep, Pattern: "数", Charset: "gbk"})
	_, _, outputErr := client.Grep(t.Context(), Search{Pattern: "a", Output: protocol.OutputCount})
	_, _, multilineErr := client.Grep(t.Context(), Search{Pattern: "a.b", Multiline: true})
	for _, err := range []error{editErr, grepErr, batchErr, outputErr, multilineErr} {
		if !errors.Is(err, protocol.BadRequest) || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("got %v", err)
		}
	}
	if _, _, err := client.Edit(t.Context(), "f", Replacement{Old: "a", New: "b"}); err != nil || daemon.requests != 1 {
		t.Errorf("a plain edit gave %v, and the daemon had %d requests", err, daemon.requests)
	}
}
