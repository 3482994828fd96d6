//go:build linux

package family

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"syscall"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

const doesNotFit = "does not fit: the disk, or the owner's limit on uncommitted changes, is full"

// failures gives each known error its code, first match first. Where there is a
// sentence, it follows the request's path and replaces the error's own words,
// which could name the state directory or tell a hidden file from a missing one.
var failures = []struct {
	err      error
	code     protocol.Code
	sentence string
}{
	{context.Canceled, protocol.Canceled, ""},
	{context.DeadlineExceeded, protocol.Timeout, ""},
	{runtime.ErrBusy, protocol.Busy, ""},
	{runtime.ErrInvalid, protocol.BadRequest, ""},
	{runtime.ErrEnded, protocol.NotFound, ""},
	{runtime.ErrDied, protocol.Interrupted, ""},
	{runtime.ErrClosed, protocol.Interrupted, ""},
	{fsguard.ErrFolderGone, protocol.Unavailable, ""},
	{fsguard.ErrConflict, protocol.Conflict, ""},
	{fsguard.ErrOutside, protocol.PermissionDenied, "leads outside the workspace through a symbolic link"},
	{syscall.ENOTEMPTY, protocol.NotEmpty, "is a directory that is not empty"},
	{syscall.EISDIR, protocol.IsDirectory, "is a directory; list it, or name a file in it"},
	{syscall.ENOTDIR, protocol.NotDirectory, "has a file where a directory is needed"},
	{syscall.ELOOP, protocol.BadRequest, "goes through too many symbolic links"},
	{syscall.ENAMETOOLONG, protocol.BadRequest, "is too long; a name can have 255 bytes"},
	{syscall.EINVAL, protocol.BadRequest, "cannot be used so: it is not a regular file, or would move into itself"},
	{syscall.EBUSY, protocol.BadRequest, "is the workspace itself, or is in use as a mount point"},
	{syscall.ENOSPC, protocol.NoSpace, doesNotFit},
	{syscall.EDQUOT, protocol.NoSpace, doesNotFit},
	{fs.ErrNotExist, protocol.NotFound, "does not exist"},
	{fs.ErrExist, protocol.Exists, "already exists"},
	{fs.ErrPermission, protocol.PermissionDenied,
		"is protected by the owner's rules or by its mode; leave it, or ask the owner for access"},
}

// Explain turns any error into what the agent is told.
func Explain(req *protocol.Request, err error) *protocol.Error {
	if known, ok := errors.AsType[*protocol.Error](err); ok {
		return &protocol.Error{Code: known.Code, Message: err.Error()}
	}
	for _, f := range failures {
		if !errors.Is(err, f.err) {
			continue
		}
		path := cmp.Or(req.Path, req.Cwd)
		if req.Type == protocol.OpRename {
			path = "either " + req.Path + " or " + req.To
		}
		if f.sentence == "" || path == "" || req.Type == protocol.OpChangesDiff {
			return &protocol.Error{Code: f.code, Message: err.Error()}
		}
		return protocol.Errorf(f.code, "%s %s", path, f.sentence)
	}
	return protocol.Errorf(protocol.Internal, "%s failed: %v", req.Type, err)
}
