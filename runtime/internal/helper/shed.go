//go:build linux

package helper

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// shedProgram unmaps the pages of the program that starting up has touched. The
// helper is a re-exec of all of it but runs a small part, which faults back in.
func shedProgram() {
	smaps, _ := os.ReadFile("/proc/self/smaps")
	var from, to uintptr
	var readOnlyFile bool
	for line := range strings.Lines(string(smaps)) {
		switch fields := strings.Fields(line); {
		case len(fields) > 4 && strings.Contains(fields[0], "-"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &from, &to)
			readOnlyFile = err == nil && !strings.Contains(fields[1], "w") && fields[4] != "0"
		// A mapping with pages of its own, such as relocated ones, could not get them back.
		case readOnlyFile && len(fields) > 1 && fields[0] == "Anonymous:" && fields[1] == "0":
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
		}
	}
}
