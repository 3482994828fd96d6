//go:build !linux

package bench

import (
	"fmt"
	"os"
)

// Main says that the benchmark needs Linux.
func Main() int {
	fmt.Fprintln(os.Stderr, "towline-bench starts a daemon, which needs Linux")
	return 1
}
