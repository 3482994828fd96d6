//go:build linux

package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/runtime"
)

const (
	// An open page is brought up to date this often, so that a busy agent costs it
	// ten updates a second however many events there are.
	updateEvery = 100 * time.Millisecond
	// A page that reads nothing for this long is dropped. It comes back by itself.
	stallLimit = 30 * time.Second
)

// update is one message to the page. What has not changed is left out.
type update struct {
	Missed    int64            `json:"missed,omitzero"`
	Events    []shownEvent     `json:"events,omitzero"`
	Outputs   map[int64]output `json:"outputs,omitzero"`
	Running   []int64          `json:"running,omitzero"`
	Warnings  []string         `json:"warnings,omitzero"`
	Status    *daemon.Status   `json:"status,omitzero"`
	Approvals []shownApproval  `json:"approvals,omitzero"`
}

type shownEvent struct {
	daemon.Event
	Output *output `json:"output,omitzero"`
	// Command means that the subject is a command, and Lasts that the request runs it to its end.
	Command bool `json:"command,omitzero"`
	Lasts   bool `json:"lasts,omitzero"`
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
	status    daemon.Status
	approvals []int64
	warnings  int
	written   map[int64]int64
}

// stream sends updates as server-sent events, which a browser delivers to a hidden
// tab too, and resumes after a break.
func (c *Console) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	page, control := watcher{daemon: c.daemon.Load(), folder: c.folder}, http.NewResponseController(w)
	if last, err := strconv.ParseUint(r.Header.Get("Last-Event-ID"), 10, 62); err == nil {
		page.last = int64(last)
	}
	tick := time.NewTicker(updateEvery)
	defer tick.Stop()
	for {
		u := page.update(c.feed.since(page.last))
		if !reflect.ValueOf(u).IsZero() {
			data, _ := json.Marshal(u)
			_ = control.SetWriteDeadline(time.Now().Add(stallLimit))
			if _, err := fmt.Fprintf(w, "id: %d\ndata: %s\n\n", page.last, data); err != nil {
				return
			}
			if err := control.Flush(); err != nil {
				return
			}
		}
		select {
		case <-tick.C:
		case <-r.Context().Done():
			return
		case <-c.life.Done():
			return
		}
	}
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

	status := w.daemon.Status()
	waiting := []int64{}
	for _, approval := range status.Approvals {
		waiting = append(waiting, approval.ID)
	}
	if w.approvals == nil || !slices.Equal(waiting, w.approvals) {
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
	}
	if !reflect.DeepEqual(status, w.status) {
		w.status, u.Status = status, &status
	}
	return u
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
