//go:build linux

package cgroup

import (
	"bufio"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newGroup(t *testing.T, limits Limits) *Group {
	t.Helper()
	group, err := New(limits)
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	t.Cleanup(func() {
		check(t, group.Close())
		for _, dir := range group.made {
			if _, err := os.Stat(dir); err == nil {
				t.Errorf("%s is left", dir)
			}
		}
	})
	return group
}

// runIn runs a script in the group, in a child that a process starts after it is added.
func runIn(t *testing.T, group *Group, script string, meanwhile func(pid int)) string {
	t.Helper()
	cmd := exec.Command("sh", "-c", `echo ready; read go; sh -c "$0"; echo "exit $?"`, script)
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	lines := bufio.NewScanner(output)
	lines.Scan()
	check(t, group.Add(cmd.Process.Pid))
	meanwhile(cmd.Process.Pid)
	input.Close()
	lines.Scan()
	check(t, cmd.Wait())
	return lines.Text()
}

func TestLimitsHoldAndAreCounted(t *testing.T) {
	limits := Limits{Memory: 64 << 20, CPUs: 1.5, Pids: 6}
	group := newGroup(t, limits)
	own, err := locate("self")
	check(t, err)
	for controller, at := range group.places {
		if filepath.Dir(at.dir) != strings.TrimSuffix(own[controller].dir, "/"+daemonLeaf) {
			t.Errorf("%s is not beneath %s", at.dir, own[controller].dir)
		}
	}
	var watched *Group
	got := runIn(t, group, "head -c 1M /dev/zero | tail >/dev/null", func(pid int) { watched, err = Watch(pid) })
	check(t, err)
	check(t, watched.Enforces(limits))
	if got != "exit 0" || group.Hits() != (Hits{}) {
		t.Errorf("within the limits: %s, %+v", got, group.Hits())
	}
	// With no line's end, tail keeps everything.
	if got := runIn(t, group, "head -c 200M /dev/zero | tail >/dev/null", func(int) {}); got != "exit 137" ||
		group.Hits().Memory == 0 || group.Hits().Pids != 0 {
		t.Errorf("beyond the memory: %s, %+v", got, group.Hits())
	}
	if got := runIn(t, group, "yes"+strings.Repeat(" | cat", 8)+" | true", func(int) {}); got == "exit 0" ||
		group.Hits().Pids == 0 {
		t.Errorf("beyond the processes: %s, %+v", got, group.Hits())
	}
	if watched.Hits() != group.Hits() {
		t.Errorf("watched %+v of %+v", watched.Hits(), group.Hits())
	}
}

func TestABusyCommandIsThrottled(t *testing.T) {
	group := newGroup(t, Limits{CPUs: 0.05})
	busy := exec.Command("sh", "-c", "while :; do :; done")
	check(t, busy.Start())
	defer func() { _, _ = busy.Process.Kill(), busy.Wait() }()
	check(t, group.Add(busy.Process.Pid))
	testenv.Eventually(t, "it is throttled",
		func() bool { return group.places["cpu"].counter("cpu.stat", "nr_throttled") > 0 })
	if err := group.Enforces(Limits{Pids: 5}); err == nil {
		t.Error("a limit that was never set counts as enforced")
	}
}

func TestAKilledDaemonsGroupIsRemoved(t *testing.T) {
	live := newGroup(t, Limits{Pids: 5}).made[0]
	// No process has an id above the kernel's bound.
	stale := filepath.Join(filepath.Dir(live), fmt.Sprintf("towline-%d-1", 1<<23+os.Getpid()))
	check(t, os.Mkdir(stale, 0o755))
	defer os.Remove(stale)
	newGroup(t, Limits{Pids: 5})
	if _, err := os.Stat(stale); err == nil {
		t.Error("the stale group is left")
	}
	_, err := os.Stat(live)
	check(t, err)
}

func TestWithoutACgroupTheErrorNamesTheFix(t *testing.T) {
	if !testenv.IsRerun() {
		testenv.NewUser(t).Rerun(t, "^"+t.Name()+"$")
		return
	}
	if err := Try(Limits{Memory: minMemory, CPUs: minCPUs, Pids: 1}); err == nil ||
		!strings.Contains(err.Error(), "Delegate=yes") || !strings.Contains(err.Error(), "--runtime docker") {
		t.Errorf("got %v", err)
	}
	if group, err := New(Limits{}); group != nil || err != nil || group.Add(1) != nil || group.Close() != nil {
		t.Errorf("with no limits: %v, %v", group, err)
	}
}

func TestBadLimitsNameTheirOption(t *testing.T) {
	for _, c := range []struct {
		limits Limits
		want   string
	}{
		{Limits{Memory: 512}, "--memory is"}, {Limits{Memory: -1}, "--memory is"}, {Limits{CPUs: 0.001}, "--cpus is"},
		{Limits{CPUs: math.NaN()}, "--cpus is"}, {Limits{CPUs: math.Inf(1)}, "--cpus is"}, {Limits{Pids: -1},
			"--pids is"},
	} {
		if _, err := New(c.limits); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c.limits, err)
		}
	}
}

func TestGroupsAreFoundInEveryHierarchy(t *testing.T) {
	const unified = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	for name, c := range map[string]struct {
		membership, mounts string
		want               map[string]place
	}{
		"v2": {"0::/user/a:b.scope\n", unified, map[string]place{
			"cpu": {"/cg/user/a:b.scope", true}, "memory": {"/cg/user/a:b.scope", true}, "pids": {"/cg/user/a:b.scope",
				true}}},
		"mixed, in a container": {"4:memory:/box/x\n3:cpu,cpuacct:/box\n2:cpuset:/box\n0::/\n", unified +
			"31 24 0:27 /box /v1/memory rw - cgroup cgroup rw,memory\n" +
			"32 24 0:28 /box /v1/cpu rw - cgroup cgroup rw,cpu,cpuacct\n" +
			"33 24 0:29 /box /v1/cpuset rw - cgroup cgroup rw,cpuset\n" +
			"34 24 0:27 /other /elsewhere rw - cgroup cgroup rw,memory\n",
			map[string]place{"cpu": {"/v1/cpu", false}, "memory": {"/v1/memory/x", false}, "pids": {"/cg", true}}},
		"not mounted": {"0::/\n", "", nil},
	} {
		if got := parsePlaces(c.membership, c.mounts); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// A controller is on v1 or v2, never both, so plain files stand in for v2 here.
// They show what is written, and not what the kernel makes of it.
func TestDelegationOnV2(t *testing.T) {
	own, self := t.TempDir(), strconv.Itoa(os.Getpid())
	check(t, os.Mkdir(own+"/"+daemonLeaf, 0o755))
	for file, text := range map[string]string{
		"cgroup.controllers": "memory pids", "cgroup.type": "domain",
		"cgroup.procs":           self + " " + strconv.Itoa(os.Getppid()),
		"cgroup.subtree_control": "", daemonLeaf + "/cgroup.procs": "",
	} {
		check(t, os.WriteFile(filepath.Join(own, file), []byte(text), 0o644))
	}
	for controller, want := range map[string]string{"cpu": "not delegated", "memory": "other programs share"} {
		if _, err := delegate(own, controller); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", controller, err, want)
		}
	}
	check(t, os.WriteFile(own+"/cgroup.procs", []byte(self), 0o644))
	for _, from := range []string{own, own + "/" + daemonLeaf} {
		parent, err := delegate(from, "memory")
		written := append(words(own, daemonLeaf+"/cgroup.procs"), words(own, "cgroup.subtree_control")...)
		if err != nil || parent != own || !slices.Equal(written, []string{self, "+memory"}) {
			t.Errorf("from %s: got %s, %v, and wrote %v", from, parent, err, written)
		}
	}
}
