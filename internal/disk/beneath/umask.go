//go:build linux

package beneath

import (
	"fmt"
	"os"
	"strings"
)

// Umasked returns perm less the bits of this process's umask, as open(2) would.
func Umasked(perm uint32) uint32 {
	// umask(2) can only be read by setting it, which would race with other threads.
	status, _ := os.ReadFile("/proc/self/status")
	_, value, _ := strings.Cut(string(status), "Umask:")
	umask := uint32(0o022)
	_, _ = fmt.Sscanf(value, "%o", &umask) // the usual one stands
	return perm &^ umask
}
