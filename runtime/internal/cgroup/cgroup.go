//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// drainTime bounds the wait for killed processes to leave a group.
const drainTime = 10 * time.Second

// Group is a sandbox's cgroup. A nil Group has no limits. Hits is safe for
// concurrent use.
type Group struct {
	places map[string]place // by controller
	made   []string         // the directories that Close removes
}

var groupCount atomic.Uint64

// New makes an empty group with the limits, or returns nil if there are none.
// Where the host grants no cgroup, the error is an [UnavailableError].
func New(limits Limits) (*Group, error) {
	if err := limits.Validate(); err != nil || limits == (Limits{}) {
		return nil, err
	}
	group := &Group{places: map[string]place{}}
	if err := group.create(limits); err != nil {
		_ = group.Close()
		return nil, explain(err, limits, thisHost())
	}
	return group, nil
}

// Try reports whether this process could set the limits.
func Try(limits Limits) error {
	group, err := New(limits)
	if err != nil {
		return err
	}
	return group.Close()
}

func (g *Group) create(limits Limits) error {
	own, err := locate("self")
	if err != nil {
		return err
	}
	name := fmt.Sprintf("towline-%d-%d", os.Getpid(), groupCount.Add(1))
	for _, controller := range limits.controllers() {
		parent, ok := own[controller]
		if !ok {
			return fmt.Errorf("the %s controller is %w", controller, errNotMounted)
		}
		if isReadOnly(parent.dir) {
			return fmt.Errorf("%s is %w", parent.dir, errReadOnly)
		}
		if parent.unified {
			parent.dir, err = delegate(parent.dir, controller)
			if err != nil {
				return err
			}
		}
		dir := filepath.Join(parent.dir, name)
		if !slices.Contains(g.made, dir) {
			sweep(parent.dir)
			// A daemon that had this process id may have left the name behind.
			_ = os.Remove(dir)
			if err := os.Mkdir(dir, 0o755); err != nil {
				return err
			}
			g.made = append(g.made, dir)
		}
		g.places[controller] = place{dir, parent.unified}
		for _, s := range limits.settings(controller, parent.unified) {
			err := write(dir, s.file, s.value)
			if s.swap && errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Add moves a process into the group. The children that it has stay outside, and later ones are inside.
func (g *Group) Add(pid int) error {
	if g == nil {
		return nil
	}
	for _, dir := range g.made {
		if err := write(dir, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return fmt.Errorf("put the sandbox under its limits: %w", err)
		}
	}
	return nil
}

// Watch returns the group that another program put a process in, for its Hits.
func Watch(pid int) (*Group, error) {
	places, err := locate(strconv.Itoa(pid))
	if err != nil {
		return nil, err
	}
	return &Group{places: places}, nil
}

// Enforces reports an error unless the kernel holds the group to each of the
// limits. Docker only warns when it drops one.
func (g *Group) Enforces(limits Limits) error {
	for _, controller := range limits.controllers() {
		at := g.places[controller]
		for _, s := range limits.settings(controller, at.unified) {
			text, err := os.ReadFile(filepath.Join(at.dir, s.file))
			first, _, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
			// No limit reads as "max", as -1, or as nearly the largest number.
			value, _ := strconv.ParseInt(first, 10, 64)
			if !s.swap && (at.dir == "" || err != nil || value <= 0 || value > 1<<62) {
				return fmt.Errorf("the kernel's %s controller does not limit the sandbox", controller)
			}
		}
	}
	return nil
}

// Hits reads the counters.
func (g *Group) Hits() Hits {
	if g == nil {
		return Hits{}
	}
	memory, file := g.places["memory"], "memory.oom_control"
	if memory.unified {
		file = "memory.events"
	}
	return Hits{Memory: memory.counter(file, "oom_kill"), Pids: g.places["pids"].counter("pids.events", "max")}
}

// Close removes a group that New made, once its processes have been killed.
func (g *Group) Close() error {
	if g == nil {
		return nil
	}
	var errs []error
	deadline := time.Now().Add(drainTime)
	for _, dir := range g.made {
		err := os.Remove(dir)
		for isBusy(err) && time.Now().Before(deadline) {
			time.Sleep(2 * time.Millisecond)
			err = os.Remove(dir)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
