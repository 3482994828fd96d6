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
	"time"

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

// Set runs the tools in one sandbox. It is safe for concurrent use, and may be made anew for each call.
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
	// roughly 8,000 tokens; the least is 1,000.
	Budget int
	// Groups, unless it is zero, limits the tools that [Set.List] gives and [Set.Call] runs.
	Groups Groups
	// MaxWait, unless it is zero, is the time within which every call answers. One that still runs, or waits
	// for the owner, then goes on until it ends or Client is closed. The model gets its output so far, and a
	// name with which process_read gives its result, through any Set in this process that has the same Client.
	MaxWait time.Duration
}

const (
	defaultBudget = 32_000
	leastBudget   = 1_000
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

// Call runs one tool. While the daemon is offline it waits, until ctx or [Set.MaxWait] ends.
func (s Set) Call(ctx context.Context, call Call) Result {
	if s.Conversation != "" && call.ID != "" {
		ctx = agentlink.WithRequestID(ctx, asName(s.Conversation), asName(call.ID))
	}
	run := s.call
	if s.MaxWait > 0 && !aboutLateCall(call) {
		run = s.callInTime
	}
	result := run(ctx, call)
	result.Text = middleCut(result.Text+lateCalls.reminders(s.caller()), s.budget())
	return result
}

// call runs a tool to its end.
func (s Set) call(ctx context.Context, call Call) Result {
	labelled := agentlink.WithTask(ctx, cmp.Or(agentlink.TaskOf(ctx), s.Task, asName(s.Conversation)))
	listening, heard := news.Listen(labelled)
	r := s.newRun(call)
	err := r.dispatch(listening, call)
	if errors.Is(err, protocol.Conflict) && strings.Contains(err.Error(), "was already used for a different request") {
		// The first try may have come from a version of this package that added no task and asked for no news.
		// The id is taken, so this one either gets that outcome or is refused again.
		r = s.newRun(call)
		err = r.dispatch(ctx, call)
	}
	r.notice = heard.Text()
	return r.result(err)
}

func (s Set) budget() int { return max(cmp.Or(s.Budget, defaultBudget), leastBudget) }

func (s Set) newRun(call Call) *run {
	// A quarter is left for headings and for notes on what was cut or changed.
	room := s.budget() - min(s.budget()/4, defaultBudget/8)
	return &run{set: s, client: s.Client, progress: call.Progress, room: room}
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
	set      Set
	client   *agentlink.Client
	progress func(line string)
	room     int // for the bulk of the result
	listings int // made in search of near names

	text      strings.Builder
	notice    string // comes last
	image     []byte
	mediaType string
}

// say adds a line to the result.
func (r *run) say(format string, args ...any) {
	fmt.Fprintf(&r.text, format, args...)
	r.text.WriteByte('\n')
}

// result ends a run that failed with err, unless that is nil.
func (r *run) result(err error) Result {
	if err != nil && err != errSaid {
		r.say("%s", explain(err))
	}
	r.sayOutcome(agentlink.Outcome{Notice: r.notice})
	text := strings.TrimSuffix(r.text.String(), "\n")
	return Result{Text: middleCut(text, r.set.budget()), Image: r.image, MediaType: r.mediaType, IsError: err != nil}
}

func (r *run) dispatch(ctx context.Context, call Call) error {
	tool, err := r.set.Groups.find(call.Name)
	if err != nil {
		return err
	}
	err = tool.run(ctx, r, call.Input)
	imageErr := r.fitImage()
	return r.withNearName(ctx, cmp.Or(err, imageErr))
}

const outsideMark = "is outside the workspace"

// nextSteps follow a failure that has the code and whose message holds the mark.
// The first that fits is used; the daemon's other messages carry their own advice.
var nextSteps = []struct {
	code       protocol.Code
	mark, step string
}{
	{protocol.NotFound, nearMark, ""},
	{protocol.NotFound, missingMark, "Look the name up with glob or list_dir."},
	{protocol.NotFound, "commit", "changes_list shows the commits."},
	{protocol.PermissionDenied, "besides the workspace", "For anything else in the sandbox, use shell_exec."},
	{protocol.PermissionDenied, outsideMark,
		"read_file also reads the sandbox's /tmp and home. For anything else there, use shell_exec."},
	{protocol.PermissionDenied, "request_access", "Do not work around this."},
	{protocol.PermissionDenied, "", "Do not work around this: use another path, or ask the user to allow it."},
	{protocol.IsDirectory, "", "Use list_dir for a directory."},
	{protocol.NotDirectory, "", "Use read_file for a file, or list_dir on a directory above it."},
	{protocol.NoMatch, "", "Copy the old text exactly from read_file, without line numbers."},
	{protocol.Conflict, "browser_dialog", ""},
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
			message = strings.TrimSpace(message + "\n" + next.step)
			break
		}
	}
	return fmt.Sprintf("Error (%s): %s", failure.Code, message)
}
