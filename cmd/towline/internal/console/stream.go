//go:build linux

package console

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/runtime"
)

const (
	// An open page is brought up to date this often, so that a busy agent costs it
	// ten updates a second however many events there are.
	updateEvery = 100 * time.Millisecond
	// A page that reads nothing for this long is dropped. It comes back by itself.
	stallLimit = 30 * time.Second
	// An update goes out this often even if it is empty, so that the page can tell a daemon that hangs.
	beatEvery = 2 * time.Second
	// historyEvents is how much a page is told of the time before this daemon.
	historyEvents = 1000
)

// update is one message to the page. What has not changed is left out.
type update struct {
	// Last is the number of the latest event, from which a page resumes after a break.
	Last int64 `json:"last,omitzero"`
	// History is what earlier daemons logged. It comes before all else, to a page that has had nothing yet.
	History []shownEvent `json:"history,omitzero"`
	// Waiting names the requests that wait for the owner's answer.
	Waiting   []int64          `json:"waiting,omitzero"`
	Missed    int64            `json:"missed,omitzero"`
	Events    []shownEvent     `json:"events,omitzero"`
	Outputs   map[int64]output `json:"outputs,omitzero"`
	Running   []int64          `json:"running,omitzero"`
	Warnings  []string         `json:"warnings,omitzero"`
	Status    *shownStatus     `json:"status,omitzero"`
	Approvals []shownApproval  `json:"approvals,omitzero"`
}

type shownStatus struct {
	daemon.Status
	// Label is what the agent's server calls itself.
	Label string `json:"label,omitzero"`
}

type shownEvent struct {
	daemon.Event
	Output *output `json:"output,omitzero"`
	// Command means that the subject is a command, and Lasts that the request runs it to its end.
	Command bool `json:"command,omitzero"`
	Lasts   bool `json:"lasts,omitzero"`
	// Screenshot means that api/screenshot has what the request took, unless that is too long ago.
	Screenshot bool `json:"screenshot,omitzero"`
	// Rule says what kept the agent from the path, which the agent is not told.
	Rule string `json:"rule,omitzero"`
}

type shownApproval struct {
	daemon.Approval
	Size string `json:"size"`
}

// watcher remembers what one page has been told.
type watcher struct {
	daemon    *daemon.Daemon
	folder    string
	last      int64
	status    shownStatus
	approvals []int64
	waiting   []int64
	warnings  int
	written   map[int64]int64
}

// stream sends updates over a WebSocket. An event stream would hold one of the six connections that
// a browser allows each host, and six tabs would leave none for Pause.
func (c *Console) stream(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // it has answered
	}
	// The page sends nothing, so a read returns when it has gone.
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _, _ = conn.NextReader()
	}()
	defer func() {
		conn.Close()
		<-gone
	}()
	// Closing frees a write to a page that has stalled.
	stop := context.AfterFunc(c.life, func() { conn.Close() })
	defer stop()

	page := watcher{daemon: c.daemon.Load(), folder: c.folder}
	var history []shownEvent
	if last, err := strconv.ParseUint(r.URL.Query().Get("after"), 10, 62); err == nil {
		page.last = int64(last)
	} else {
		history = page.history()
	}
	tick := time.NewTicker(updateEvery)
	defer tick.Stop()
	var sent time.Time
	for {
		u := page.update(c.feed.since(page.last))
		u.History, history = history, nil
		if !reflect.ValueOf(u).IsZero() || time.Since(sent) >= beatEvery {
			u.Last, sent = page.last, time.Now()
			_ = conn.SetWriteDeadline(sent.Add(stallLimit)) // the write reports a closed connection
			if err := conn.WriteJSON(u); err != nil {
				return
			}
		}
		select {
		case <-tick.C:
		case <-gone:
			return
		}
	}
}

func (w *watcher) history() []shownEvent {
	var shown []shownEvent
	for _, event := range w.daemon.History(historyEvents) {
		past := showEvent(newRecord(event))
		past.Screenshot = false // its number now names another request
		shown = append(shown, past)
	}
	return shown
}

func (w *watcher) update(n news) (u update) {
	u.Missed, w.last = n.missed, n.last
	for _, r := range n.records {
		shown := showEvent(r)
		shown.Rule = refusingRule(w.daemon.Workspace().Rules(), w.folder, r.event)
		u.Events = append(u.Events, shown)
	}
	if n.missed > 0 {
		u.Running = append([]int64{}, n.running...) // the page may have missed a result
	}
	u.Outputs = w.newOutputs(n.running)
	if len(n.warnings) > w.warnings {
		w.warnings = len(n.warnings)
		u.Warnings = lines(n.warnings)
	}

	if waiting := w.daemon.Waiting(); w.waiting == nil || !slices.Equal(waiting, w.waiting) {
		w.waiting = append([]int64{}, waiting...)
		u.Waiting = w.waiting
	}

	status := shownStatus{w.daemon.Status(), labelOf(w.daemon)}
	waiting := []int64{}
	for _, approval := range status.Approvals {
		waiting = append(waiting, approval.ID)
	}
	// A pause moves the time at which they expire.
	if w.approvals == nil || !slices.Equal(waiting, w.approvals) || status.Paused != w.status.Paused {
		w.approvals, u.Approvals = waiting, []shownApproval{}
		for i, approval := range status.Approvals {
			// The page shows one at a time, and each may be large.
			shown := shownApproval{Approval: daemon.Approval{ID: approval.ID, Request: approval.Request}}
			if i == 0 {
				shown = shownApproval{Reveal(approval), Measure(approval)}
			}
			u.Approvals = append(u.Approvals, shown)
		}
	}
	status.Approvals, status.Operations, status.Limits = nil, nil, nil
	status.Folder, status.Offline = safetext.Line(status.Folder), safetext.Line(status.Offline)
	status.Fault = safetext.Line(status.Fault)
	for i := range status.Processes {
		status.Processes[i].Cmd = safetext.Short(status.Processes[i].Cmd, 400)
		status.Processes[i].Left = safetext.Line(status.Processes[i].Left)
	}
	if !reflect.DeepEqual(status, w.status) {
		w.status, u.Status = status, &status
	}
	return u
}

func labelOf(d *daemon.Daemon) string {
	encoded, _ := d.Pairing() // without a pairing there is no label
	p, _ := pairing.Parse(encoded)
	return safetext.Line(p.Label)
}

func (w *watcher) newOutputs(running []int64) (outputs map[int64]output) {
	written := map[int64]int64{}
	for _, request := range running {
		sizes, _ := w.daemon.Output(request, 0)
		written[request] = sizes.StdoutSize + sizes.StderrSize
		if written[request] == w.written[request] {
			continue
		}
		if view, ok := w.daemon.Output(request, shownOutput); ok {
			if outputs == nil {
				outputs = map[int64]output{}
			}
			outputs[request] = showOutput(view)
		}
	}
	w.written = written
	return outputs
}

func showEvent(r *record) shownEvent {
	op := ops.Of(r.event.Op)
	e := shownEvent{Event: r.event, Command: slices.Contains(op.Needs, "cmd"), Lasts: op.Lasts}
	e.Screenshot = op.Screenshot && e.Kind == daemon.EventResult && e.Error == ""
	e.Op, e.Task = safetext.Line(e.Op), safetext.Line(e.Task)
	e.Subject, e.Message = reveal(e.Subject), safetext.Block(e.Message)
	e.Changed, e.Held, e.Conflicts = lines(e.Changed), lines(e.Held), lines(e.Conflicts)
	if r.output != nil {
		shown := showOutput(*r.output)
		e.Output = &shown
	}
	return e
}

func lines(texts []string) (escaped []string) {
	for _, text := range texts {
		escaped = append(escaped, safetext.Line(text))
	}
	return escaped
}

type output struct {
	Stdout []span `json:"stdout,omitzero"`
	Stderr []span `json:"stderr,omitzero"`
}

func showOutput(view runtime.View) output {
	show := func(text []byte, size int64) []span {
		if int64(len(text)) >= size {
			return colour(string(text))
		}
		half := min(len(text), shownOutput/2)
		gap := span{fmt.Sprintf("\n⟨%d bytes left out⟩\n", size-int64(len(text))), "gap"}
		return slices.Concat(colour(string(text[:half])), []span{gap}, colour(string(text[half:])))
	}
	return output{show(view.Stdout, view.StdoutSize), show(view.Stderr, view.StderrSize)}
}
