package protocol

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// Code is the stable name of a failure. It is an error itself, so that
// errors.Is(err, protocol.Conflict) works.
type Code string

// The error codes.
const (
	BadRequest       Code = "bad_request"
	UnknownType      Code = "unknown_type"
	NotFound         Code = "not_found"
	PermissionDenied Code = "permission_denied" // by the rules, or the path leaves the workspace
	Exists           Code = "exists"
	IsDirectory      Code = "is_a_directory"
	NotDirectory     Code = "not_a_directory"
	NotEmpty         Code = "not_empty"
	NoMatch          Code = "no_match"  // fs.edit did not find the old text
	Ambiguous        Code = "ambiguous" // fs.edit found it more than once
	Conflict         Code = "conflict"
	TooLarge         Code = "too_large"
	NoSpace          Code = "no_space"
	Timeout          Code = "timeout"
	Canceled         Code = "canceled"
	Interrupted      Code = "interrupted" // it may or may not have run, and will not run again
	Busy             Code = "busy"
	Denied           Code = "denied"      // by the owner
	Unavailable      Code = "unavailable" // the sandbox, or a port in it, cannot be reached
	Internal         Code = "internal"
)

func (c Code) Error() string { return string(c) }

// Error is a failed result as a Go error. It matches its Code under errors.Is,
// and the standard error of the same meaning, such as fs.ErrNotExist.
type Error struct {
	Code    Code
	Message string
}

// Errorf returns an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Message == "" {
		return string(e.Code)
	}
	return e.Message
}

var standardErrors = map[Code]error{
	BadRequest:       fs.ErrInvalid,
	UnknownType:      errors.ErrUnsupported,
	NotFound:         fs.ErrNotExist,
	PermissionDenied: fs.ErrPermission,
	Denied:           fs.ErrPermission,
	Exists:           fs.ErrExist,
	Timeout:          context.DeadlineExceeded,
	Canceled:         context.Canceled,
}

// Is reports whether target is e's code or its standard equivalent.
func (e *Error) Is(target error) bool {
	return target == e.Code || (target != nil && target == standardErrors[e.Code])
}

// Err returns nil for a successful result, and an *Error otherwise.
func (r *Result) Err() error {
	if r.OK {
		return nil
	}
	return &Error{Code: r.Error, Message: r.Message}
}

// Failure returns the result that reports err. An error that wraps no *Error
// gets the code Internal.
func Failure(id string, err error) *Result {
	code := Internal
	if known, ok := errors.AsType[*Error](err); ok {
		code = known.Code
	}
	return &Result{ID: id, Error: code, Message: err.Error()}
}
