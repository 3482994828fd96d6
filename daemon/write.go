//go:build linux

package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"syscall"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/protocol"
)

func (c *call) label() fsguard.Label {
	const summaryBytes = 200
	return fsguard.Label{Task: c.Task, Summary: cut(c.Type+" "+subject(c.Request), summaryBytes)}
}

// record puts what became of the request's changes in its result, and passes err on.
func (c *call) record(outcome fsguard.Outcome, err error) error {
	c.result.Effects = owner.Effects(outcome)
	for _, note := range outcome.Notes {
		c.notice(note)
	}
	if outcome.Full {
		c.result.Exceeded = "disk"
	}
	return err
}

func (c *call) notice(sentence string) {
	c.result.Notice = strings.TrimSpace(c.result.Notice + " " + sentence)
}

func (d *Daemon) write(ctx context.Context, c *call) error {
	name, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	if strings.HasSuffix(c.Path, "/") {
		return syscall.EISDIR
	}
	options := fsguard.WriteOptions{Mode: fs.FileMode(c.Mode), IfMatch: strings.ToLower(c.IfMatch)}
	if c.Upload != "" {
		return d.installUpload(ctx, c, name, options)
	}
	if err := c.record(d.workspace.Write(c.label(), name, bytes.NewReader(c.Content), options)); err != nil {
		return err
	}
	c.result.SHA256 = hashOf(c.Content)
	return nil
}

func (d *Daemon) edit(_ context.Context, c *call) error {
	name, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	if info, err := d.workspace.Stat(name); err == nil && info.Mode().IsRegular() && info.Size() > maxEdited {
		return protocol.Errorf(protocol.TooLarge, "%s has %d bytes and fs.edit takes up to %d; change it with a command such as sed", c.Path, info.Size(), maxEdited)
	}
	var edited []byte
	var replaced int
	err = c.record(d.workspace.Edit(c.label(), name, func(old []byte) (_ []byte, err error) {
		if c.IfMatch != "" && !strings.EqualFold(c.IfMatch, hashOf(old)) {
			return nil, protocol.Errorf(protocol.Conflict, "%s has changed since it was read; read it again", c.Path)
		}
		edited, replaced, err = textfile.Replace(old, c.Old, c.New, c.All)
		return edited, editFailure(err)
	}))
	if err == nil {
		c.result.Replaced, c.result.SHA256 = replaced, hashOf(edited)
	}
	return err
}

const maxEdited = 64 << 20

func editFailure(err error) error {
	code := protocol.BadRequest
	switch err.(type) {
	case nil:
		return nil
	case *textfile.NoMatchError:
		code = protocol.NoMatch
	case *textfile.AmbiguousError:
		code = protocol.Ambiguous
	}
	if errors.Is(err, textfile.ErrTooLarge) {
		code = protocol.TooLarge
	}
	return &protocol.Error{Code: code, Message: err.Error()}
}

func (d *Daemon) mkdir(_ context.Context, c *call) error {
	name, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	return c.record(d.workspace.Mkdir(c.label(), name, fs.FileMode(cmp.Or(c.Mode, 0o755))))
}

func (d *Daemon) remove(_ context.Context, c *call) error {
	name, err := d.relative(c.Path)
	if err != nil {
		return err
	}
	return c.record(d.workspace.Remove(c.label(), name, c.Recursive))
}

func (d *Daemon) rename(_ context.Context, c *call) error {
	from, fromErr := d.relative(c.Path)
	to, toErr := d.relative(c.To)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	return c.record(d.workspace.Rename(c.label(), from, to))
}
