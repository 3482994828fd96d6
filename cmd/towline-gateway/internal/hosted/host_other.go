//go:build !linux

package hosted

import "errors"

// DefaultRuntime is what hosts sandboxes on this system.
const DefaultRuntime = "none"

// Init must be the first call in main.
func Init() {}

// Room is how many sandboxes this system can run.
func Room() int { return 0 }

// New fails, since there are no sandboxes on this system.
func New(Config) (Host, error) {
	return nil, errors.New("hosting sandboxes needs Linux; with --runtime none the gateway serves attached daemons")
}
