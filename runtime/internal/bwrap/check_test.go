//go:build linux

package bwrap

import (
	"errors"
	"testing"

	"github.com/towline-dev/towline/runtime/internal/cgroup"
)

func TestLimitsThatWorkAreNotDenied(t *testing.T) {
	withoutCPU := func(limits cgroup.Limits) error {
		if limits.CPUs != 0 {
			return &cgroup.UnavailableError{Cause: errors.New("not delegated"), Fix: "delegate it"}
		}
		return nil
	}
	for _, wanted := range []cgroup.Limits{{Memory: 1 << 30}, {CPUs: 1}} {
		got := checkLimits(wanted, withoutCPU)
		if len(got) != 2 || got[0].Name != "limits (--memory, --pids)" || !got[0].OK {
			t.Fatalf("got %+v", got)
		}
		cpu := got[1]
		if cpu.Name != "limits (--cpus)" || cpu.OK || cpu.Fix != "delegate it" || cpu.Optional != (wanted.CPUs == 0) {
			t.Errorf("for %+v: got %+v", wanted, cpu)
		}
	}
}
