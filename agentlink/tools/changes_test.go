//go:build linux

package tools_test

import (
	"encoding/json"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
)

func TestAModelSeesSourceAndNotTheNoise(t *testing.T) {
	const build = `{"cmd":"mkdir dist; for i in $(seq 250); do echo $i > dist/$i; done; echo new > zebra.c"}`
	files := localtest.Files{".gitignore": "dist/\n"}
	m := newModel(t, files)
	m.set.Conversation = "chat"
	m.sees("shell_exec", build, `: zebra.c, dist/ \(250 files\)\]`)
	m.sees("changes_list", ``, `task "chat".*: zebra.c, dist/ \(250 files\)$`)
	m.sees("changes_diff", `{"task":"chat"}`, `dist/  250 added  ignored\n\n=== zebra.c\n@@ [^\n]*\n\+new$`)
	m.sees("changes_diff", `{"task":"chat","path":"dist/77"}`, `\n\+77$`)

	m = newModel(t, files, func(c *daemon.Config) { c.Commit = daemon.CommitReview })
	m.sees("shell_exec", build, `approve: zebra.c, dist/ \(250 files\)\]`)
	m.sees("changes_list", ``, `discard:\n  added zebra.c \(pending\)\n  added dist/ \(250 files\) \(pending\)\n`)
	m.sees("changes_diff", `{}`, `dist/  250 added  ignored\n\n=== zebra.c`)
}

func TestTheCallersLabelOutranksTheConversation(t *testing.T) {
	m := newModel(t, nil)
	m.set.Conversation, m.set.Task = "chat", "of the set"
	m.call("write_file", `{"path":"a","content":""}`)
	ctx := agentlink.WithTask(t.Context(), "of the call")
	m.set.Call(ctx, tools.Call{Name: "write_file", Input: json.RawMessage(`{"path":"b","content":""}`)})
	m.sees("changes_list", ``, `task "of the call", by fs.write b.*task "of the set", by fs.write a`)
}
