//go:build linux

package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/protocol"
)

// request is what the audit log has on a request with effects.
type request struct {
	Event    string    `json:"event"`
	Number   int64     `json:"request"`
	Time     time.Time `json:"time"`
	Op       string    `json:"op"`
	Task     string    `json:"task"`
	Subject  string    `json:"subject"`
	Seconds  float64   `json:"seconds"`
	ExitCode *int      `json:"exit_code"`
	Error    string    `json:"error"`
	Changed  []string  `json:"changed"`
	// ChangedCount is more than Changed has, if that was cut short.
	ChangedCount int `json:"changed_count"`
	// Summary has the hand edits that come too late in a long list to be in Changed.
	Summary []string `json:"changed_summary"`
}

// readLog returns the requests of some tasks, each joined with its result.
func readLog(dir string, tasks []string) (map[string][]request, error) {
	if dir == "" || len(tasks) == 0 {
		return nil, nil
	}
	log := map[string][]request{}
	for _, task := range tasks {
		log[task] = nil
	}
	reader := audit.NewReader(dir)
	defer reader.Close()
	// Most lines are about reads or other tasks, so only those that may matter are decoded.
	wanted := map[string]bool{}
	begun := map[int64]int{} // where each unanswered request is in its task's list
	for {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return log, nil
		} else if err != nil {
			return nil, err
		}
		if !ops.Of(string(member(line, `"op":"`))).Effects {
			continue
		}
		encodedTask := string(member(line, `"task":"`))
		if matters, known := wanted[encodedTask]; known && !matters {
			continue
		}
		var r request
		if json.Unmarshal(line, &r) != nil {
			continue
		}
		list, matters := log[r.Task]
		// The start of a label with a quote in it may be that of another.
		wanted[encodedTask] = matters || encodedTask != r.Task
		if !matters {
			continue
		}
		at, announced := begun[r.Number]
		switch {
		case r.Event == "request":
			begun[r.Number] = len(list)
			log[r.Task] = append(list, r)
		case r.Event == "result" && announced && at < len(list) && list[at].Number == r.Number:
			r.Time, r.Subject = list[at].Time, list[at].Subject
			list[at] = r
			delete(begun, r.Number)
		}
	}
}

// member returns a string of a line of JSON as it is written, up to its first quote.
func member(line []byte, opening string) []byte {
	_, rest, _ := bytes.Cut(line, []byte(opening))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return value
}

func commandsOf(requests []request) (commands []Command) {
	for _, r := range requests {
		if r.Op == protocol.OpExec || r.Op == protocol.OpProcStart {
			commands = append(commands, Command{
				Time: r.Time, Text: r.Subject, Background: r.Op == protocol.OpProcStart,
				Ended: r.Event == "result", Seconds: r.Seconds, ExitCode: r.ExitCode, Error: r.Error,
			})
		}
	}
	return commands
}
