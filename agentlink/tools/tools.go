// Package tools offers a Towline sandbox to a language model: a finished set of
// tools for files, search, commands, background processes and changes.
//
// It depends on no vendor's SDK. Give the model the names, descriptions and
// schemas from [Set.List], and pass each call that it makes to [Set.Call]:
//
//	set := tools.Set{Client: client, Conversation: conversationID}
//	result := set.Call(ctx, tools.Call{ID: use.ID, Name: use.Name, Input: use.Input})
//
// A result fits a budget, says what was cut and how to get it, and tells the
// model what became of its changes. A failure is a result too, and says what to
// do next.
package tools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/internal/news"
	"github.com/towline-dev/towline/protocol"
)

// Tool describes one tool to a model.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the input, which is an object.
	Schema Schema
	// ReadOnly tools change nothing. RunsCode tools run what the model writes,
	// and so may reach whatever network the owner allows.
	ReadOnly, RunsCode bool
}

// definitions holds the core tools. Each is defined beside its code.
var definitions = slices.Concat(readTools, fileTools, commandTools, changeTools, accessTools)

// List returns the core tools, which work in every sandbox. [Set.List] adds those of a browser where there is one.
func List() []Tool { return Core.List() }

// Set runs the tools in one sandbox. It keeps no state, and is safe for concurrent use.
type Set struct {
	Client *agentlink.Client
	// Conversation, if set, names the conversation within which each [Call.ID]
	// is unique. A call that is repeated, even by a restarted server, then gets
	// its first outcome and does not run twice.
	Conversation string
	// Task labels the changes, which the owner reviews and undoes together. It
	// defaults to Conversation, and [agentlink.WithTask] overrides it for a call.
	Task string
	// Budget bounds the text of a result, in bytes. Zero means 32,000, which is
	// roughly 8,000 tokens; the least is 2,000.
	Budget int
	// Groups, unless it is zero, limits the tools that [Set.List] gives and [Set.Call] runs.
	Groups Groups
}

const (
	defaultBudget = 32_000
	leastBudget   = 2_000
)

// Call is a model's use of a tool.
type Call struct {
	// ID is the id that the model gave the call; see [Set.Conversation].
	ID    string
	Name  string
	Input json.RawMessage
	// Progress, if set, gets the latest line of a command's output while it runs.
	// All of the output then crosses the link, not just what the result shows.
	Progress func(line string)
}

// Result is what to send back to the model.
type Result struct {
	Text string
	// Image is the content of a picture that was read, and MediaType its type, such as "image/png".
	Image     []byte
	MediaType string
	IsError   bool
}

// Call runs one tool. While the daemon is offline it waits, until ctx ends.
func (s Set) Call(ctx context.Context, call Call) Result {
	budget := max(s.Budget, leastBudget)
	if s.Budget == 0 {
		budget = defaultBudget
	}
	if s.Conversation != "" && call.ID != "" {
		ctx = agentlink.WithRequestID(ctx, asName(s.Conversation), asName(call.ID))
	}
	ctx = agentlink.WithTask(ctx, cmp.Or(agentlink.TaskOf(ctx), s.Task, asName(s.Conversation)))
	// A quarter is left for headings and for notes on what was cut or changed.
	r := &run{client: s.Client, progress: call.Progress, room: budget - min(budget/4, defaultBudget/8)}
	ctx, heard := news.Listen(ctx)
	err := r.dispatch(ctx, s.Groups, call)
	if err != nil && err != errSaid {
		r.say("%s", explain(err))
	}
	r.sayOutcome(agentlink.Outcome{Notice: heard.Text()})
	text := middleCut(strings.TrimSuffix(r.text.String(), "\n"), budget)
	return Result{Text: text, Image: r.image, MediaType: r.mediaType, IsError: err != nil}
}

// asName shortens an id for the protocol, since some APIs pack state into theirs.
func asName(id string) string {
	if len(id) <= protocol.MaxName {
		return id
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
}

// run is one call in progress.
type run struct {
	client   *agentlink.Client
	progress func(line string)
	room     int // for the bulk of the result

	text      strings.Builder
	image     []byte
	mediaType string
}

// say adds a line to the result.
func (r *run) say(format string, args ...any) {
	fmt.Fprintf(&r.text, format, args...)
	r.text.WriteByte('\n')
}

func (r *run) dispatch(ctx context.Context, groups Groups, call Call) error {
	tool, err := groups.find(call.Name)
	if err != nil {
		return err
	}
	return tool.run(ctx, r, call.Input)
}

// nextSteps follow a failure that has the code and whose message holds the mark.
// The first that fits is used; the daemon's other messages carry their own advice.
var nextSteps = []struct {
	code       protocol.Code
	mark, step string
}{
	{protocol.NotFound, "does not exist", "Look the name up with glob or list_dir."},
	{protocol.NotFound, "commit", "changes_list shows the commits."},
	{protocol.PermissionDenied, "is outside the workspace",
		"The sandbox's own files, such as those in /tmp, are reached with shell_exec."},
	{protocol.PermissionDenied, "request_access", "Do not work around this."},
	{protocol.PermissionDenied, "", "Do not work around this: use another path, or ask the user to allow it."},
	{protocol.IsDirectory, "", "Use list_dir for a directory."},
	{protocol.NotDirectory, "", "Use read_file for a file, or list_dir on a directory above it."},
	{protocol.NoMatch, "", "Copy the old text exactly from read_file, without line numbers."},
	{protocol.Conflict, "", "Look at the current state before you try again."},
	{protocol.Interrupted, "", "Check whether it took effect before you repeat it."},
	{protocol.Busy, "", "Wait, or stop a background process, and try again."},
	{protocol.Denied, "", "Do not try another way to do the same thing; ask the user."},
	{protocol.NoSpace, "", "Remove files that you no longer need, or ask the user for more space."},
}

// toolNames puts the daemon's advice, which names operations, in the model's terms.
var toolNames = strings.NewReplacer(
	" "+protocol.OpProcStart, " process_start",
	" "+protocol.OpProcRead, " process_read",
	" "+protocol.OpProcList, " process_list",
	" "+protocol.OpShellOpen, " shell_open",
	" "+protocol.OpChangesList, " changes_list",
	" "+protocol.OpBrowserNavigate, " browser_navigate",
	" "+protocol.OpBrowserSnapshot, " browser_snapshot",
	" "+protocol.OpBrowserDialog, " browser_dialog",
	" "+protocol.OpList, " list_dir",
)

func explain(err error) string {
	failure, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		return "Error: " + err.Error()
	}
	message := err.Error()
	if failure.Code != protocol.NoMatch && failure.Code != protocol.Ambiguous { // which quote the file
		message = toolNames.Replace(message)
	}
	for _, next := range nextSteps {
		if next.code == failure.Code && strings.Contains(message, next.mark) {
			message += "\n" + next.step
			break
		}
	}
	return fmt.Sprintf("Error (%s): %s", failure.Code, message)
}
