//go:build linux

package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/internal/testkit/localtest"
)

// From a pairing to a working coding agent. askModel stands for any vendor's
// API; here it follows a script. examples/coding-agent uses a real SDK.
func Example() {
	owner, stop := localtest.Example(nil) // in place of `towline up`
	defer stop()
	ctx, pairing, askModel := context.Background(), owner.Pairing, scriptedModel()

	client, err := agentlink.Connect(ctx, pairing, agentlink.WithWait())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	set := tools.Set{Client: client, Conversation: "conversation-1"}
	for call, more := askModel(tools.List(), "Greet me"); more; {
		result := set.Call(ctx, call) // read_file, edit_file, grep, shell_exec, …
		call, more = askModel(tools.List(), result.Text)
	}
	// Output:
	// Hello
	// [exit code 0]
}

// scriptedModel writes a program, runs it, and prints what it was told last.
func scriptedModel() func(offered []tools.Tool, message string) (call tools.Call, more bool) {
	script := []tools.Call{
		{ID: "call_0", Name: "write_file", Input: json.RawMessage(`{"path":"greet.sh","content":"echo Hello"}`)},
		{ID: "call_1", Name: "shell_exec", Input: json.RawMessage(`{"cmd":"sh greet.sh"}`)},
	}
	return func(_ []tools.Tool, message string) (call tools.Call, more bool) {
		if more = len(script) > 0; more {
			call, script = script[0], script[1:]
		} else {
			fmt.Println(message)
		}
		return call, more
	}
}

func ExampleList() {
	for _, tool := range tools.List()[:3] {
		fmt.Println(tool.Name, tool.Schema.Required, tool.ReadOnly)
	}
	// Output:
	// read_file [path] true
	// read_files [paths] true
	// write_file [path content] false
}

func ExampleSet_Call() {
	sandbox, stop := localtest.Example(localtest.Files{"notes.txt": "one\ntwo\nthree\n"})
	defer stop()

	result := tools.Set{Client: sandbox.Client}.Call(context.Background(), tools.Call{
		Name:  "read_file",
		Input: json.RawMessage(`{"path":"notes.txt","limit":1}`),
	})
	fmt.Println(result.Text)
	// Output:
	// 1	one
	// [Lines 1 to 1 of 3. Continue with read_file and offset 2.]
}
