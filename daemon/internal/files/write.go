//go:build linux

package files

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"strings"
	"syscall"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/protocol"
)

func (f *Family) registerWrites(handlers family.Handlers) {
	handlers[protocol.OpUpload] = family.Handler{Run: f.upload}
	handlers[protocol.OpWrite] = family.Handler{Run: f.write, Describe: f.describeWrite}
	handlers[protocol.OpEdit] = family.Handler{Run: f.edit, Describe: f.describeEdit}
	handlers[protocol.OpMkdir] = family.Handler{Run: f.mkdir, Describe: f.describeMkdir}
	handlers[protocol.OpRemove] = family.Handler{Run: f.remove, Describe: f.describeRemove}
	handlers[protocol.OpRename] = family.Handler{Run: f.rename, Describe: f.describeRename}
}

func (f *Family) write(ctx context.Context, c *family.Call) error {
	name, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	if strings.HasSuffix(c.Path, "/") {
		return syscall.EISDIR
	}
	options := fsguard.WriteOptions{Mode: fs.FileMode(c.Mode), IfMatch: strings.ToLower(c.IfMatch)}
	if c.Upload != "" {
		return f.installUpload(ctx, c, name, options)
	}
	if err := c.Record(f.workspace.Write(c.Label(), name, bytes.NewReader(c.Content), options)); err != nil {
		return err
	}
	c.Result.SHA256 = hashOf(c.Content)
	return nil
}

func (f *Family) edit(_ context.Context, c *family.Call) error {
	name, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	info, err := f.workspace.Stat(name)
	if err == nil && info.Mode().IsRegular() && info.Size() > maxEdited {
		return protocol.Errorf(protocol.TooLarge,
			"%s has %d bytes and fs.edit takes up to %d; change it with a command such as sed",
			c.Path, info.Size(), maxEdited)
	}
	charset, err := charsetOf(c)
	if err != nil {
		return err
	}
	var edited textfile.Edited
	err = c.Record(f.workspace.Edit(c.Label(), name, func(old []byte) (_ []byte, err error) {
		if c.IfMatch != "" && !strings.EqualFold(c.IfMatch, hashOf(old)) {
			return nil, protocol.Errorf(protocol.Conflict, "%s has changed since it was read; read it again", c.Path)
		}
		edited, err = charset.Replace(old, c.Old, c.New, c.All)
		return edited.Content, editFailure(err)
	}))
	reportEncoding(c, edited.Encoding)
	if err == nil {
		c.Result.Replaced, c.Result.SHA256 = edited.Count, hashOf(edited.Content)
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

func (f *Family) mkdir(_ context.Context, c *family.Call) error {
	name, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	return c.Record(f.workspace.Mkdir(c.Label(), name, fs.FileMode(c.Mode)))
}

func (f *Family) remove(_ context.Context, c *family.Call) error {
	name, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	return c.Record(f.workspace.Remove(c.Label(), name, c.Recursive))
}

func (f *Family) rename(_ context.Context, c *family.Call) error {
	from, err := f.relative(c.Path)
	if err != nil {
		return err
	}
	to, err := f.relative(c.To)
	if err != nil {
		return err
	}
	return c.Record(f.workspace.Rename(c.Label(), from, to))
}
