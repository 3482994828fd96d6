//go:build linux

package daemon

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/protocol"
)

// shownContent bounds the file content in an approval. Commands and their input
// are never cut, since the end could be the part that matters.
const shownContent = 64 << 10

// questionFor returns what to ask the owner about a request, or nil if they did
// not ask to see its kind.
func (d *Daemon) questionFor(ctx context.Context, c *call) (q *question, err error) {
	writes := slices.Contains(d.config.Approve, ApproveWrites)
	if !writes && !slices.Contains(d.config.Approve, ApproveCommands) {
		return nil, nil
	}
	q = &question{Approval: Approval{Kind: ApproveCommands, Request: c.number, Op: c.Type, Subject: subject(c.Request)}}
	switch c.Type {
	case protocol.OpExec, protocol.OpProcStart, protocol.OpShellOpen:
		q.aboutCommand(c.Request)
	case protocol.OpProcWrite:
		if len(c.Content) == 0 {
			return nil, nil
		}
		err = d.aboutInput(ctx, q, c)
	case protocol.OpDial:
		// What listens there may run whatever it is sent.
		q.covers("this port")
	case protocol.OpWrite, protocol.OpEdit, protocol.OpMkdir, protocol.OpRemove, protocol.OpRename, protocol.OpChangesUndo:
		if !writes {
			return nil, nil
		}
		err = d.aboutWrite(ctx, q, c)
	default:
		return nil, nil
	}
	return q, err
}

func (q *question) add(name, value string) {
	if value != "" {
		q.Details = append(q.Details, Detail{name, value})
	}
}

func (q *question) addIf(holds bool, name, value string) {
	if holds {
		q.add(name, value)
	}
}

// covers makes "always" mean all that has been shown so far, and only that.
// Details added after it may differ from one request to the next.
func (q *question) covers(scope string) {
	q.Scope, q.key = scope, hashOf(fmt.Appendf(nil, "%q %q %q", q.Op, q.Subject, q.Details))
}

func (q *question) aboutCommand(req *protocol.Request) {
	exec, start := req.Type == protocol.OpExec, req.Type == protocol.OpProcStart
	// A shell's state changes what a command means.
	q.addIf(exec, "shell", req.Shell)
	q.add("directory", req.Cwd)
	for _, name := range slices.Sorted(maps.Keys(req.Env)) {
		q.add("variable", name+"="+req.Env[name])
	}
	q.addIf(exec, "input", string(req.Stdin))
	q.addIf(start && req.PTY, "runs", "in a terminal")
	q.addIf(start && req.Restart, "restarts", "whenever it fails")
	q.covers("this exact command")
}

// aboutInput names the reader by our own handle, since the agent may give a
// request's ID to another command later.
func (d *Daemon) aboutInput(ctx context.Context, q *question, c *call) error {
	if c.Proc != "" {
		process, err := d.process(c.Proc)
		if err != nil {
			return err
		}
		q.add("process", process.Status().Script)
	} else {
		missing := protocol.Errorf(protocol.NotFound, "no command %q is reading its input; it has ended, or never began", c.Target)
		waiting, stop := d.gate.withTimeout(ctx, seconds(protocol.MaxWait)+d.approvals.timeout, missing)
		defer stop()
		command := d.commands.target(waiting, c.Request)
		if command == nil {
			return context.Cause(waiting)
		}
		q.Subject = command.handle
		q.add("process", d.requests.command(command.request))
	}
	q.covers("all input to this process")
	q.add("input", string(c.Content))
	return nil
}

func (d *Daemon) aboutWrite(ctx context.Context, q *question, c *call) (err error) {
	q.Kind, q.links = ApproveWrites, d.links(c)
	scope := c.Type + " on this path"
	switch c.Type {
	case protocol.OpChangesUndo:
		scope = "every undo like it"
		q.add("commit", c.Commit)
		q.add("task", c.Task)
		q.add("only", c.Path)
	case protocol.OpRename:
		q.Subject, scope = c.Path, "this same renaming"
		q.add("to", c.To)
	case protocol.OpRemove:
		q.addIf(c.Recursive, "with", "all that it holds")
	case protocol.OpWrite, protocol.OpMkdir:
		q.addIf(c.Mode != 0, "mode", fmt.Sprintf("%04o", c.Mode))
	}
	for _, link := range q.links {
		q.add("link", link)
	}
	q.covers(scope)

	switch {
	case c.Type == protocol.OpEdit:
		q.addContent("replace", c.Old, int64(len(c.Old)))
		q.addContent("with", c.New, int64(len(c.New)))
		q.addIf(c.All, "where", "everywhere in the file")
	case c.Type == protocol.OpWrite && c.Upload != "":
		err = d.addUpload(ctx, q, c)
	case c.Type == protocol.OpWrite:
		q.addContent("content", string(c.Content), int64(len(c.Content)))
	}
	return err
}

func (q *question) addContent(name, start string, size int64) {
	q.Details = append(q.Details, Detail{name, strings.Clone(start[:min(len(start), shownContent)])})
	q.addIf(size > shownContent, "not shown", fmt.Sprintf("%d more bytes", size-shownContent))
}

// addUpload shows the start of an upload, which the write must then find unchanged.
func (d *Daemon) addUpload(ctx context.Context, q *question, c *call) error {
	return d.uploads.checked(ctx, c, func(file *os.File) (err error) {
		c.shown, err = startOf(file, min(c.Size, shownContent))
		q.addContent("content", c.shown, c.Size)
		return err
	})
}

// links lists each symbolic link that a file operation's paths lead through,
// which would otherwise let a harmless name stand for another file.
func (d *Daemon) links(c *call) (links []string) {
	const mostFollowed = 2 * 40 // the kernel's limit, for each path
	for _, given := range []string{c.Path, c.To} {
		rest, err := d.relative(given)
		for at := "."; err == nil && rest != "" && len(links) < mostFollowed; {
			var name string
			name, rest, _ = strings.Cut(rest, "/")
			name = path.Join(at, name)
			target, notLink := d.workspace.Readlink(name)
			if notLink != nil {
				at = name
				continue
			}
			links = append(links, name+" -> "+target)
			if path.IsAbs(target) {
				at = "."
				target, err = d.relative(target)
			}
			rest = target + "/" + rest
		}
	}
	return links
}
