package agentcmd

import (
	"context"
	"strings"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// newerDaemon answers with a member that this build does not know, and keeps the request.
type newerDaemon struct{ received []byte }

func (d *newerDaemon) Do(_ context.Context, req *protocol.Request) *protocol.Result {
	d.received, _ = req.MarshalJSON()
	var res protocol.Result
	_ = res.UnmarshalJSON([]byte(`{"type":"result","id":"a","ok":true,"novel_answer":{"n":[1]}}`))
	return &res
}

func TestCallForwardsMembersThatItDoesNotKnow(t *testing.T) {
	var daemon newerDaemon
	client := agentlink.NewClient(&daemon)
	defer client.Close()
	const line = `{"type":"batch","id":"a","novel":true,"requests":[{"type":"fs.read","path":"a","novel_step":"x"}]}`
	var out strings.Builder
	if err := (&caller{parallel: 1}).run(t.Context(), client, strings.NewReader(line), &out); err != nil {
		t.Fatal(err)
	}
	sent := string(daemon.received)
	if !strings.Contains(sent, `"novel":true`) || !strings.Contains(sent, `"novel_step":"x"`) {
		t.Errorf("the daemon got %s", sent)
	}
	if !strings.Contains(out.String(), `"novel_answer":{"n":[1]}`) {
		t.Errorf("it printed %s", &out)
	}
}
