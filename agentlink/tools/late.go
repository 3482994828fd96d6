package tools

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/internal/sent"
	"github.com/towline-dev/towline/protocol"
)

// latePrefix starts the name of a late call. No process of a daemon's has it.
const latePrefix = "call_"

// A lateCall is one that may outlast [Set.MaxWait]. Its request stays in flight, exactly as it would
// otherwise, so that approvals, timeouts and commits need nothing of the daemon. To the model it is a process.
type lateCall struct {
	name, summary string
	caller        caller
	command       sent.Command
	cancel        context.CancelFunc
	// done is closed once result is set.
	done   chan struct{}
	result Result
}

func (c *lateCall) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// await reports whether the call ended before ctx did.
func (c *lateCall) await(ctx context.Context) (ended bool) {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	return c.ended()
}

// lookTime is the last part of MaxWait, in which the output so far is fetched.
func (s Set) lookTime() time.Duration {
	const most = 3 * time.Second
	if s.MaxWait <= 0 {
		return most
	}
	return min(s.MaxWait/4, most)
}

// patience is how long a call waits for its result.
func (s Set) patience() time.Duration { return s.MaxWait - s.lookTime() }

// longestWait bounds a wait at the daemon, in seconds, so that its answer is back in time.
func (s Set) longestWait() float64 {
	if s.MaxWait <= 0 {
		return protocol.MaxWait
	}
	return min((s.patience() - s.lookTime()).Seconds(), protocol.MaxWait)
}

// callInTime returns the call's result, or else its output so far and its name as a process.
func (s Set) callInTime(ctx context.Context, call Call) Result {
	waiting, stop := context.WithTimeout(ctx, s.patience())
	defer stop()
	r := s.newRun(call)
	// A change that was queued for an absent daemon could land hours later, when nobody expects it.
	if err := s.Client.WaitOnline(waiting); err != nil {
		why := strings.TrimPrefix(err.Error(), context.DeadlineExceeded.Error()+": ")
		return r.result(fmt.Errorf("the owner's machine cannot be reached, so nothing was done; tell the user: %s", why))
	}
	late, stopProgress := s.start(ctx, call)
	defer stopProgress()
	if late.await(waiting) {
		return late.result
	}
	if ctx.Err() != nil {
		late.cancel()
		<-late.done
		return late.result
	}
	if !lateCalls.add(late) {
		late.cancel()
		return r.result(fmt.Errorf("the call was stopped after %s, since %d others are still unfinished; check "+
			"whether it took effect, and see the others with process_list", s.MaxWait, mostLate))
	}
	if s.Groups != 0 && s.Groups&Core == 0 { // so there is no process_read
		lateCalls.markHeard(late)
		r.say("[Still at work, or waiting for the owner. The call goes on, so do not repeat it; look again later.]")
		return r.result(nil)
	}
	return r.result(r.sayLate(ctx, late, ""))
}

// start runs a call beyond the life of ctx. Once stopProgress returns, its progress is no longer reported.
func (s Set) start(ctx context.Context, call Call) (late *lateCall, stopProgress func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	late = &lateCall{
		name: latePrefix + strings.ToLower(rand.Text()[:12]), summary: summaryOf(call), caller: s.caller(),
		cancel: cancel, done: make(chan struct{}),
	}
	var reporting sync.Mutex
	report := call.Progress
	if report != nil {
		call.Progress = func(line string) {
			reporting.Lock()
			defer reporting.Unlock()
			report(line)
		}
	}
	call.Input = append(json.RawMessage(nil), call.Input...) // the caller may reuse its buffer
	go func() {
		defer close(late.done)
		defer cancel()
		late.result = s.call(sent.Watch(ctx, &late.command), call)
	}()
	return late, func() {
		reporting.Lock()
		defer reporting.Unlock()
		report = func(string) {}
	}
}

// subjects holds the arguments that tell one call from another.
type subjects struct{ Cmd, Path, Process string }

func subjectsOf(call Call) (named subjects) {
	_ = json.Unmarshal(call.Input, &named) // the tool reports bad input
	return named
}

func summaryOf(call Call) string {
	named := subjectsOf(call)
	return shortLine(strings.TrimSpace(call.Name+" "+named.Cmd+named.Path+named.Process), longestMatch)
}

// aboutLateCall reports whether a call only reads or stops a late one, and so keeps to the time by itself.
func aboutLateCall(call Call) bool {
	return strings.HasPrefix(call.Name, "process_") && strings.HasPrefix(subjectsOf(call).Process, latePrefix)
}

func (r *run) readLate(ctx context.Context, in processReadInput) error {
	late, err := lateCalls.find(r.client, in.Process)
	if err != nil {
		return err
	}
	// Its end is what the model is after, so neither new output nor a missing wait cuts this short.
	seconds := r.set.longestWait()
	if in.Wait > 0 {
		seconds = min(in.Wait, seconds)
	}
	waiting, stop := context.WithTimeout(ctx, time.Duration(seconds*float64(time.Second)))
	defer stop()
	late.await(waiting)
	return r.sayLate(ctx, late, in.Cursor)
}

// sayLate gives a late call's result, or else its output from the cursor on.
func (r *run) sayLate(ctx context.Context, late *lateCall, cursor string) error {
	var output lateOutput
	if !late.ended() {
		output = r.lookAt(ctx, late, cursor)
	}
	if late.ended() {
		lateCalls.markHeard(late)
		r.say("%s", late.result.Text)
		r.image, r.mediaType = late.result.Image, late.result.MediaType
		if late.result.IsError {
			return errSaid
		}
		return nil
	}
	r.sayOutput(plain(output.stdout), plain(output.stderr))
	state := "Still at work, or waiting for the owner to answer or to end a pause"
	switch {
	case r.client.State() != agentlink.Online:
		state = "Still waiting, since the owner's machine has gone offline"
	case output.answered && output.cursor != "0:0":
		state = "Still running"
	}
	from := ""
	if output.cursor != "" {
		from = fmt.Sprintf(" and cursor %q", output.cursor)
	}
	r.say("[%s. The call goes on, so do not repeat it. Its result, with what became of its changes, comes from "+
		"process_read with process %q%s, which waits for it. process_stop ends it.]", state, late.name, from)
	return nil
}

type lateOutput struct {
	stdout, stderr []byte
	cursor         string
	// answered means that the daemon replied, which one that is paused does not.
	answered bool
}

// lookAt fetches as much of a command's output as it can in time. It is no failure to get none.
func (r *run) lookAt(ctx context.Context, late *lateCall, cursor string) lateOutput {
	const mostReads = 64
	output := lateOutput{cursor: cursor}
	command := late.command.Load()
	if command == nil {
		return output
	}
	// The rest of the time is for the answer's way to the model.
	ctx, stop := context.WithTimeout(ctx, r.set.lookTime()*3/4)
	defer stop()
	for range mostReads {
		res, err := r.client.Do(ctx, &protocol.Request{
			Type: protocol.OpProcRead, Scope: command.Scope, Target: command.ID, Cursor: output.cursor,
		})
		if err != nil {
			break
		}
		output.stdout = append(output.stdout, res.Stdout...)
		output.stderr = append(output.stderr, res.Stderr...)
		output.cursor, output.answered = res.Cursor, true
		if max(len(res.Stdout), len(res.Stderr)) < leastBudget { // far less than a read holds, so there is no more
			break
		}
	}
	return output
}

func (r *run) stopLate(name string) error {
	late, err := lateCalls.find(r.client, name)
	if err != nil {
		return err
	}
	if late.ended() {
		r.say("It had ended already; process_read gives its result.")
		return nil
	}
	late.cancel()
	lateCalls.markHeard(late)
	r.say("Stopped. What it left half done is kept out of the owner's folder; changes_list shows what there is.")
	return nil
}

var errLateInput = errors.New("that call takes no input; use process_start for a command that does")
