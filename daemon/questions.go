//go:build linux

package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/towline-dev/towline/protocol"
)

// shownContent bounds the file content in an approval. Commands and their input
// are never cut, since the end could be the part that matters.
const shownContent = 64 << 10

// approveRequest puts a request to the owner, if they asked to see its kind.
func (d *Daemon) approveRequest(ctx context.Context, c *call) error {
	writes := slices.Contains(d.config.Approve, ApproveWrites)
	if !writes && !slices.Contains(d.config.Approve, ApproveCommands) {
		return nil
	}
	q := &question{Approval: Approval{Request: c.number, Op: c.Type, Subject: subject(c.Request)}}
	switch c.Type {
	case protocol.OpExec, protocol.OpProcStart, protocol.OpShellOpen:
		q.aboutCommand(c.Request)
	case protocol.OpProcWrite:
		if len(c.Content) == 0 {
			return nil
		}
		// The process may be a shell, and time spent here is time that it waits.
		defer d.gate.stopClock()()
		q.Kind, q.Scope, q.key = ApproveCommands, "all input to this process", fmt.Sprintf("input %d %q %q %q", d.started.UnixNano(), c.Proc, c.Scope, c.Target)
		if process, err := d.process(c.Proc); err == nil {
			q.add("process", process.Status().Script)
		}
		q.add("input", string(c.Content))
	case protocol.OpDial:
		// What listens there may run whatever it is sent.
		q.Kind, q.Scope, q.key = ApproveCommands, "this port", fmt.Sprint("port ", c.Port)
	case protocol.OpWrite, protocol.OpEdit, protocol.OpMkdir, protocol.OpRemove, protocol.OpRename, protocol.OpChangesUndo:
		if !writes {
			return nil
		}
		q.aboutWrite(c.Request)
		d.addLinks(q, c.Path, c.To)
	default:
		return nil
	}
	return d.ask(ctx, q)
}

func (q *question) add(name, value string) {
	if value != "" {
		q.Details = append(q.Details, Detail{name, value})
	}
}

func (q *question) aboutCommand(req *protocol.Request) {
	q.Kind, q.Scope = ApproveCommands, "this exact command"
	q.add("shell", req.Shell)
	q.add("directory", req.Cwd)
	for _, name := range slices.Sorted(maps.Keys(req.Env)) {
		q.add("variable", name+"="+req.Env[name])
	}
	q.add("input", string(req.Stdin))
	// A shell's state changes what a command means, so its handle is part of the key.
	key, _ := json.Marshal([]any{req.Type, req.Cmd, req.Shell, []byte(req.Cwd), req.Env, req.Stdin})
	q.key = string(key)
}

func (q *question) aboutWrite(req *protocol.Request) {
	q.Kind, q.Scope = ApproveWrites, req.Type+" on this path"
	q.key = fmt.Sprintf("%s %q %t", req.Type, q.Subject, req.Recursive)
	switch {
	case req.Type == protocol.OpChangesUndo:
		q.Scope = "every undo like it"
		q.add("only", req.Path)
	case req.Type == protocol.OpEdit:
		q.add("replace", cutContent(req.Old))
		q.Details = append(q.Details, Detail{"with", cutContent(req.New)})
		if req.All {
			q.add("where", "everywhere in the file")
		}
	case req.Type == protocol.OpRemove && req.Recursive:
		q.add("with", "all that it holds")
	case req.Type == protocol.OpWrite && req.Upload != "":
		q.add("content", fmt.Sprintf("an upload of %d bytes", req.Size))
	case req.Type == protocol.OpWrite:
		q.Details = append(q.Details, Detail{"content", cutContent(string(req.Content))})
	}
	if req.Mode != 0 {
		q.add("mode", fmt.Sprintf("%04o", req.Mode))
	}
}

// addLinks shows each symbolic link on the way to the paths, which would
// otherwise let a harmless name stand for another file.
func (d *Daemon) addLinks(q *question, paths ...string) {
	for _, given := range paths {
		for name, err := d.relative(given); err == nil && name != "."; name = path.Dir(name) {
			if target, err := d.workspace.Readlink(name); err == nil {
				q.add("link", name+" -> "+target)
				q.key += fmt.Sprintf(" %q", target)
			}
		}
	}
}

func cutContent(content string) string {
	if len(content) <= shownContent {
		return content
	}
	return fmt.Sprintf("%s\n[%d more bytes are not shown]", content[:shownContent], len(content)-shownContent)
}
