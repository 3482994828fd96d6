//go:build linux

package cgroup

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestTheAdviceFitsTheHost(t *testing.T) {
	oldSystemd := host{userControllers: []string{"memory", "pids"}}
	for name, c := range map[string]struct {
		cause       error
		limits      Limits
		host        host
		want, wrong string
	}{
		"cpu is withheld":   {fs.ErrPermission, Limits{CPUs: 1}, oldSystemd, "user@.service.d", "container"},
		"cpu is not needed": {fs.ErrPermission, Limits{Pids: 9}, oldSystemd, userScope, "user@.service.d"},
		"root":              {fs.ErrPermission, Limits{CPUs: 1}, host{root: true}, rootScope, "--user"},
		"cgroup v1":         {fs.ErrPermission, Limits{Pids: 9}, host{version1: true}, "unified_cgroup", "container"},
		"a container":       {errReadOnly, Limits{Memory: minMemory}, host{root: true}, "docker run", "systemd-run"},
	} {
		got := explain(c.cause, c.limits, c.host).Error()
		if !strings.Contains(got, c.want) || strings.Contains(got, c.wrong) {
			t.Errorf("%s: want %q and not %q in: %s", name, c.want, c.wrong, got)
		}
	}
}

// Plain files stand in for cgroup v2, as in TestDelegationOnV2.
func TestAPipelineMayShareADelegatedScope(t *testing.T) {
	scope := filepath.Join(t.TempDir(), "run-r5f1c.scope")
	check(t, os.MkdirAll(scope+"/"+daemonLeaf, 0o755))
	for file, text := range map[string]string{
		"cgroup.controllers":         "memory",
		"cgroup.type":                "domain",
		"cgroup.procs":               strconv.Itoa(os.Getppid()),
		"cgroup.subtree_control":     "",
		daemonLeaf + "/cgroup.procs": "",
	} {
		check(t, os.WriteFile(filepath.Join(scope, file), []byte(text), 0o644))
	}
	_, err := delegate(scope, "memory")
	check(t, err)
	if got := words(scope, "cgroup.subtree_control"); !slices.Equal(got, []string{"+memory"}) {
		t.Errorf("wrote %v", got)
	}
}
