package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

var commandTools = []definition{
	define(Tool{
		Name: "shell_exec", RunsCode: true,
		Description: "Run a bash command in a Linux sandbox on the workspace, and get its output and exit code. It " +
			"starts in the workspace's root, and keeps no directory or variables from earlier calls " +
			"unless you name a shell from shell_open. It cannot ask questions, and has only the network " +
			"that the owner allows. For a server or anything else that keeps running, use process_start.",
	}, (*run).shellExec),
	define(Tool{
		Name: "shell_open", RunsCode: true,
		Description: "Open a shell that keeps its directory, variables and activated environments between " +
			"commands. Pass the name that it returns as shell to shell_exec. It closes by itself when " +
			"left idle.",
	}, (*run).shellOpen),
	define(Tool{
		Name: "process_start", RunsCode: true,
		Description: "Start a command that keeps running, such as a server or a watcher. Returns its name and " +
			"first output at once. Other commands can reach its ports on localhost.",
	}, (*run).processStart),
	define(Tool{
		Name: "process_read", ReadOnly: true,
		Description: "Read a background process's output and see whether it has ended, get the result of a " +
			"call that went on, or fetch output that shell_exec had to cut.",
	}, (*run).processRead),
	define(Tool{
		Name: "process_write", RunsCode: true,
		Description: "Send text to a background process's input.",
	}, (*run).processWrite),
	define(Tool{
		Name:        "process_stop",
		Description: "Stop a background process by sending it a signal.",
	}, (*run).processStop),
	define(Tool{
		Name: "process_list", ReadOnly: true,
		Description: "List the background processes, running and ended.",
	}, (*run).processList),
}

type execInput struct {
	Cmd     string  `arg:"cmd,required" doc:"The command, or a script of several lines."`
	Cwd     string  `arg:"cwd" doc:"The directory to start in, relative to the workspace."`
	Timeout float64 `arg:"timeout" doc:"Seconds until the command is stopped; 120 by default."`
	Stdin   string  `arg:"stdin" doc:"Text to give the command as its input."`
	Shell   string  `arg:"shell" doc:"The name of a shell from shell_open to run it in."`
}

// streamRoom is the room for each of stdout and stderr.
func (r *run) streamRoom() int { return min(r.room/2, protocol.MaxOutput) }

func (r *run) shellExec(ctx context.Context, in execInput) error {
	// The daemon does the cutting, since it then keeps the rest for process_read.
	cmd := agentlink.Command{
		Cmd: in.Cmd, Dir: in.Cwd, Limit: r.streamRoom(),
		Timeout: time.Duration(min(in.Timeout, protocol.MaxTimeout) * float64(time.Second)),
	}
	if in.Stdin != "" {
		cmd.Stdin = strings.NewReader(in.Stdin)
	}
	if r.progress != nil {
		cmd.Stdout, cmd.Stderr = lastLine(r.progress), lastLine(r.progress)
	}
	exec := r.client.Exec
	if in.Shell != "" {
		exec = r.client.Shell(in.Shell).Exec
	}
	exit, err := exec(ctx, cmd)
	r.sayOutput(withGap(exit.Stdout, exit.StdoutSize), withGap(exit.Stderr, exit.StderrSize))
	if exit.Truncated && exit.Proc != "" {
		r.say("[The middle of the output was cut. Page through all of it with process_read and process %q, "+
			"or filter the command's output.]", exit.Proc)
	}
	if exit.Code >= 0 {
		r.say("[%s]", ending(exit.Code, exit.Signal))
	}
	if exit.Exceeded != "" {
		r.say("[The command ran into the sandbox's %s limit. Do less at once, or ask the user to raise it.]",
			exit.Exceeded)
	}
	if exit.ShellEnded && !errors.Is(err, protocol.NotFound) { // which says so itself
		r.say("[The shell has ended; open another with shell_open.]")
	}
	r.sayOutcome(exit.Outcome)
	return err
}

// lastLine is a writer that reports the last line of each write.
type lastLine func(line string)

func (report lastLine) Write(output []byte) (int, error) {
	text := strings.TrimSpace(plain(output[max(len(output)-longestLine, 0):]))
	if text != "" {
		report(shortLine(text[strings.LastIndexByte(text, '\n')+1:], longestMatch))
	}
	return len(output), nil
}

// withGap marks the place in an output of the given size where the daemon joined its two halves.
func withGap(output []byte, size int64) string {
	if missing := size - int64(len(output)); missing > 0 {
		return plain(output[:len(output)/2]) + gap(missing) + plain(output[len(output)/2:])
	}
	return plain(output)
}

func (r *run) sayOutput(stdout, stderr string) {
	// Spelling out bytes can make the text longer than the output was.
	room := r.streamRoom() + len(gap(1<<62))
	if stdout != "" {
		r.say("%s", middleCut(strings.TrimSuffix(stdout, "\n"), room))
	}
	if stderr != "" {
		r.say("[stderr]\n%s", middleCut(strings.TrimSuffix(stderr, "\n"), room))
	}
}

func ending(code int, signal string) string {
	if signal != "" {
		return fmt.Sprintf("exit code %d, ended by %s", code, signal)
	}
	return fmt.Sprintf("exit code %d", code)
}

type noInput struct{}

func (r *run) shellOpen(ctx context.Context, _ noInput) error {
	shell, err := r.client.OpenShell(ctx)
	if err == nil {
		r.say("Opened shell %q.", shell.ID())
	}
	return err
}

type startInput struct {
	Cmd string `arg:"cmd,required" doc:"The command; do not end it with &."`
	Cwd string `arg:"cwd" doc:"The directory to start in, relative to the workspace."`
	PTY bool   `arg:"pty" doc:"Give it a terminal, for a program that is interactive or holds back its output."`
}

func (r *run) processStart(ctx context.Context, in startInput) error {
	res, err := r.client.Do(ctx, &protocol.Request{Type: protocol.OpProcStart, Cmd: in.Cmd, Cwd: in.Cwd, PTY: in.PTY})
	if err != nil {
		return err
	}
	r.say("Started process %q.", res.Proc)
	r.sayOutcome(agentlink.Outcome{Notice: res.Notice})
	// Most failures to start show at once, and seeing them here saves the model a turn.
	return r.processRead(ctx, processReadInput{Process: res.Proc, Wait: 1})
}

type processReadInput struct {
	Process string  `arg:"process,required" doc:"The process's name."`
	Cursor  string  `arg:"cursor" doc:"The cursor from the last read, to get only what is new; by default the start."`
	Wait    float64 `arg:"wait" doc:"Seconds to wait if there is nothing new yet, up to 300."`
}

func (r *run) processRead(ctx context.Context, in processReadInput) error {
	if strings.HasPrefix(in.Process, latePrefix) {
		return r.readLate(ctx, in)
	}
	res, err := r.client.Do(ctx, &protocol.Request{
		Type: protocol.OpProcRead, Proc: in.Process, Cursor: in.Cursor,
		Wait: min(in.Wait, r.set.longestWait()), Length: int64(r.streamRoom()),
	})
	if err != nil {
		return err
	}
	if res.Truncated {
		r.say("[Some earlier output is no longer kept.]")
	}
	r.sayOutput(plain(res.Stdout), plain(res.Stderr))
	switch {
	case !res.EOF && max(len(res.Stdout), len(res.Stderr)) > r.streamRoom()-utf8.UTFMax:
		r.say("[There is more: use process_read with cursor %q.]", res.Cursor)
	case !res.EOF:
		r.say("[Still running. For what comes next, use process_read with wait and cursor %q.]", res.Cursor)
	case res.ExitCode != nil:
		r.say("[The process has ended: %s]", ending(*res.ExitCode, res.Signal))
	default:
		r.say("[The process has ended.]")
	}
	r.sayOutcome(agentlink.Outcome{Effects: res.Effects, Notice: res.Notice})
	return nil
}

type processWriteInput struct {
	Process string `arg:"process,required" doc:"The process's name."`
	Input   string `arg:"input,required" doc:"The text; end it with a newline to enter it."`
	EOF     bool   `arg:"eof" doc:"Close the input afterwards."`
}

func (r *run) processWrite(ctx context.Context, in processWriteInput) error {
	if strings.HasPrefix(in.Process, latePrefix) {
		return errLateInput
	}
	_, err := r.client.Do(ctx, &protocol.Request{
		Type: protocol.OpProcWrite, Proc: in.Process, Content: []byte(in.Input), EOF: in.EOF,
	})
	if err == nil {
		r.say("Sent %s. See the response with process_read.", plural(len(in.Input), "byte"))
	}
	return err
}

type stopInput struct {
	Process string `arg:"process,required" doc:"The process's name."`
	Signal  string `arg:"signal" doc:"TERM by default; INT is Ctrl-C, and KILL cannot be ignored."`
}

func (r *run) processStop(ctx context.Context, in stopInput) error {
	if strings.HasPrefix(in.Process, latePrefix) {
		return r.stopLate(in.Process)
	}
	signal := cmp.Or(in.Signal, "TERM")
	err := r.client.Process(in.Process).Signal(ctx, signal)
	if err == nil {
		r.say("Sent %s. process_list shows whether it has ended.", signal)
	}
	return err
}

func (r *run) processList(ctx context.Context, _ noInput) error {
	list, err := r.client.Processes(ctx)
	if err != nil {
		return err
	}
	for _, late := range lateCalls.list(r.client) {
		list = append(list, protocol.Process{Proc: late.name, Cmd: late.summary, Running: !late.ended()})
	}
	r.sayList(len(list), false, "There are no background processes.", "", func(i int) string {
		p, state := list[i], "ended"
		if p.Running {
			state = "running"
		} else if p.ExitCode != nil {
			state = ending(*p.ExitCode, p.Signal)
		}
		return fmt.Sprintf("%s (%s): %s", p.Proc, state, shortLine(p.Cmd, longestMatch))
	})
	return nil
}
