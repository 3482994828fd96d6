package hosted

import (
	"math"

	"golang.org/x/sys/unix"
)

// Room returns how many sandboxes the limit on open files allows. Past it, they would all begin to fail.
func Room() int {
	limit := unix.Rlimit{Max: math.MaxInt32}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // if it is not known, nothing is refused for it
	return int(max(1, min(limit.Max, math.MaxInt32)/FilesPerSandbox))
}
