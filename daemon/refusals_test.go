//go:build linux

package daemon_test

import (
	"strings"
	"testing"
)

func TestARunningProcessSaysWhatToAskFor(t *testing.T) {
	onBothRuntimes(t, nil, func(t *testing.T, r *rig) {
		proc := r.ok(`{"type":"proc.start","cmd":"curl -s api.test; echo tried; sleep 900"}`).Proc
		read := r.ok(`{"type":"proc.read","wait":60,"proc":"` + proc + `"}`)
		equal(t, "told while it runs", strings.Contains(read.Notice, "--allow-host api.test") && !read.EOF, true)
		equal(t, "told again", r.ok(`{"type":"proc.read","proc":"`+proc+`"}`).Notice, "")
	})
}
