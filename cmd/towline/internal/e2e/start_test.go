//go:build linux

package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

// The daemon, the mounter and the helper each initialise every package.
func TestInitialisationAllocatesLittle(t *testing.T) {
	const mostBytes = 48 << 10
	cmd := exec.Command(filepath.Join(bin, "towline"), "--version")
	cmd.Env = []string{"GODEBUG=inittrace=1"}
	trace, err := cmd.CombinedOutput()
	must(t, err)
	line := regexp.MustCompile(`init (github.com/towline-dev/\S+) .* (\d+) bytes`)
	packages := line.FindAllStringSubmatch(string(trace), -1)
	if len(packages) == 0 {
		t.Fatalf("no package in the trace:\n%s", trace)
	}
	for _, found := range packages {
		size, err := strconv.Atoi(found[2])
		must(t, err)
		if size > mostBytes {
			t.Errorf("%s allocates %d bytes before main; make its values with package lazy", found[1], size)
		}
	}
}
