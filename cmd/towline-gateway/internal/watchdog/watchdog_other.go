//go:build !linux

// Package watchdog has the kernel kill this process at a deadline. It needs Linux.
package watchdog

import (
	"errors"
	"time"
)

// Timer cannot be made on this system.
type Timer struct{}

// New fails.
func New() (*Timer, error) { return nil, errors.ErrUnsupported }

// Set fails.
func (*Timer) Set(time.Time) error { return errors.ErrUnsupported }

// Stop does nothing.
func (*Timer) Stop() {}
