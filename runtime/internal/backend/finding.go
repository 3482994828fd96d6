package backend

import (
	"errors"
	"fmt"
)

// Finding is the outcome of one check. Its fields are those of runtime.Finding.
type Finding struct {
	Name        string
	OK          bool
	Optional    bool
	Detail, Fix string
}

// SetupError is a failure to build a sandbox, with what to do about it.
type SetupError struct{ Cause, Fix string }

func (e *SetupError) Error() string {
	return fmt.Sprintf("the sandbox cannot start: %s. %s", e.Cause, e.Fix)
}

// NewFinding describes the outcome of a check, with success as the detail if err is nil.
func NewFinding(name, success string, err error) Finding {
	if failure, ok := errors.AsType[*SetupError](err); ok {
		return Finding{Name: name, Detail: failure.Cause, Fix: failure.Fix}
	}
	if err != nil {
		return Finding{Name: name, Detail: err.Error()}
	}
	return Finding{Name: name, OK: true, Detail: success}
}
