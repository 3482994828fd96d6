//go:build linux

package ownercmd

import (
	"context"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

const (
	notifyAuto = "auto"
	notifyOff  = "off"

	notifyTimeout = 30 * time.Second
	// Notifications come no closer than notifyGap. Changes wait for as long as the owner likes,
	// so they are mentioned only once in changesGap.
	notifyGap  = 2 * time.Second
	changesGap = 10 * time.Minute
)

// notification says that something waits for the owner.
type notification struct {
	// kind is "approval", "access" or "changes".
	kind        string
	title, body string
	approval    int64
}

// notifier tells an owner who is not watching that something waits.
type notifier struct {
	folder string
	// how returns the value of --notify.
	how  func() string
	warn func(string)
	// next holds the one notification that is due. Others that come meanwhile are dropped.
	next chan notification

	mu          sync.Mutex // guards changesTold
	changesTold time.Time
}

func newNotifier(folder string, how func() string, warn func(string)) *notifier {
	return &notifier{folder: folder, how: how, warn: warn, next: make(chan notification, 1)}
}

// add hears of an event. It does not block.
func (n *notifier) add(event daemon.Event) {
	due := notification{approval: event.Approval, body: event.Subject}
	byAgent := event.Kind == daemon.EventResult || event.Op == "background"
	changesWait := len(event.Held) > 0 || event.Changes == string(fsguard.Pending)
	switch {
	case event.Kind == daemon.EventApproval && event.Op == protocol.OpAccessRequest:
		due.kind, due.title = "access", "Towline: the agent asks for access in "
	case event.Kind == daemon.EventApproval:
		due.kind, due.title = "approval", "Towline: an approval waits in "
	case byAgent && changesWait && n.changesAreNews():
		due.kind, due.title, due.body = "changes", "Towline: changes wait in ", "towline review shows them."
	default:
		return
	}
	due.title += safetext.Short(filepath.Base(n.folder), 40)
	due.body = safetext.Short(due.body, 200)
	select {
	case n.next <- due:
	default:
	}
}

func (n *notifier) changesAreNews() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.changesTold.IsZero() && time.Since(n.changesTold) < changesGap {
		return false
	}
	n.changesTold = time.Now()
	return true
}

// run raises notifications until ctx ends.
func (n *notifier) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case due := <-n.next:
			n.raise(ctx, due)
		}
		select {
		case <-ctx.Done():
		case <-time.After(notifyGap):
		}
	}
}

func (n *notifier) raise(running context.Context, due notification) {
	ctx, cancel := context.WithTimeout(running, notifyTimeout)
	defer cancel()
	how := n.how()
	var cmd *exec.Cmd
	switch how {
	case notifyOff:
		return
	case notifyAuto:
		// Desktops read the body as markup.
		body := html.EscapeString(due.body)
		cmd = exec.CommandContext(ctx, "notify-send", "--app-name=Towline", "--", due.title, body)
		program, err := beneath.Resolve(cmd.Path)
		if cmd.Err != nil || err != nil || subpath.Within(program, n.folder) {
			return // there is no desktop, or the agent could have written the program
		}
	default:
		// The agent's text goes in variables, never in the command.
		cmd = exec.CommandContext(ctx, "/bin/sh", "-c", how)
		cmd.Env = append(os.Environ(), "TOWLINE_NOTIFY_KIND="+due.kind, "TOWLINE_NOTIFY_TITLE="+due.title,
			"TOWLINE_NOTIFY_BODY="+due.body, "TOWLINE_NOTIFY_FOLDER="+n.folder,
			fmt.Sprint("TOWLINE_NOTIFY_APPROVAL=", due.approval))
	}
	cmd.Dir = "/" // so that no relative name means a file of the agent's
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if err != nil && how != notifyAuto && running.Err() == nil {
		n.warn(fmt.Sprintf("the --notify command failed: %v", err))
	}
}
