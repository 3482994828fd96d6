//go:build linux

package console

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/towline-dev/towline/daemon"
)

// target names what the owner steers from the header, the timeline or an approval.
type target struct {
	Request  int64           `json:"request"`
	Process  string          `json:"process"`
	Approval int64           `json:"approval"`
	Decision daemon.Decision `json:"decision"`
}

func init() {
	addCall("pause", func(d *daemon.Daemon, _ target) (any, error) { return nil, d.Pause() })
	addCall("resume", func(d *daemon.Daemon, _ target) (any, error) { return nil, d.Resume() })
	addCall("revoke", func(d *daemon.Daemon, _ target) (any, error) { return d.Revoke() })
	addCall("stop", func(d *daemon.Daemon, t target) (any, error) { return nil, d.Stop(t.Request) })
	addCall("kill", func(d *daemon.Daemon, t target) (any, error) { return nil, d.StopProcess(t.Process) })
	addCall("decide", func(d *daemon.Daemon, t target) (any, error) { return nil, d.Decide(t.Approval, t.Decision) })
	addCall("output", processOutput)
	addCall("pairing", func(d *daemon.Daemon, _ target) (any, error) { return d.Pairing() })
	routes["GET /api/screenshot/{request}"] = (*Console).serveScreenshot
}

func processOutput(d *daemon.Daemon, t target) (any, error) {
	view, ok := d.ProcessOutput(t.Process, shownOutput)
	if !ok {
		return nil, errors.New("that process's output is no longer kept")
	}
	return showOutput(view), nil
}

func (c *Console) serveScreenshot(w http.ResponseWriter, r *http.Request) {
	request, _ := strconv.ParseInt(r.PathValue("request"), 10, 64) // no request has the number 0
	image := c.daemon.Load().Screenshot(request)
	kind := http.DetectContentType(image)
	if kind != "image/png" && kind != "image/jpeg" {
		http.Error(w, "That screenshot is no longer kept.", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", kind)
	_, _ = w.Write(image) // the page has gone if this fails
}
