//go:build linux

package console

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// maxCall bounds a call's body. It holds a few hundred thousand changes.
const maxCall = 64 << 20

// arguments are all that any call takes. Paths are bytes, so base64 in JSON,
// which keeps a name that is not UTF-8 exact.
type arguments struct {
	Request  int64           `json:"request"`
	Process  string          `json:"process"`
	Approval int64           `json:"approval"`
	Decision daemon.Decision `json:"decision"`
	Commit   string          `json:"commit"`
	Path     []byte          `json:"path"`
	Changes  []changeKey     `json:"changes"`
}

type call func(*daemon.Daemon, arguments) (any, error)

func (c *Console) addCalls(routes *http.ServeMux) {
	for name, do := range map[string]call{
		"pause":  func(d *daemon.Daemon, _ arguments) (any, error) { return nil, d.Pause() },
		"resume": func(d *daemon.Daemon, _ arguments) (any, error) { return nil, d.Resume() },
		"revoke": func(d *daemon.Daemon, _ arguments) (any, error) { return d.Revoke() },
		"stop":   func(d *daemon.Daemon, a arguments) (any, error) { return nil, d.Stop(a.Request) },
		"kill":   func(d *daemon.Daemon, a arguments) (any, error) { return nil, d.StopProcess(a.Process) },
		"decide": func(d *daemon.Daemon, a arguments) (any, error) { return nil, d.Decide(a.Approval, a.Decision) },
		"output": processOutput,

		"changes": listChanges, "commits": listCommits, "commit": listCommit, "diff": diff,
		"apply": apply, "discard": discard, "undo": undo,
		"files": c.listFiles,
	} {
		routes.HandleFunc("POST /api/"+name, func(w http.ResponseWriter, r *http.Request) {
			var a arguments
			if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCall)).Decode(&a); err != nil {
				http.Error(w, "the call cannot be read: "+safetext.Line(err.Error()), http.StatusBadRequest)
				return
			}
			result, err := do(c.daemon.Load(), a)
			if err != nil {
				http.Error(w, safetext.Line(err.Error()), http.StatusConflict)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // the page has gone if this fails
		})
	}
}

func processOutput(d *daemon.Daemon, a arguments) (any, error) {
	view, ok := d.ProcessOutput(a.Process, shownOutput)
	if !ok {
		return nil, errors.New("that process's output is no longer kept")
	}
	return showOutput(view), nil
}
