//go:build linux

package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// daemonLeaf is where the daemon moves itself on cgroup v2, which lets a group
// hand controllers down only while it has no processes of its own.
const daemonLeaf = "towline-daemon"

// A place is a group's directory in the hierarchy of one controller.
type place struct {
	dir     string
	unified bool // cgroup v2
}

func (p place) counter(file, key string) uint64 {
	if p.dir == "" {
		return 0
	}
	text, _ := os.ReadFile(filepath.Join(p.dir, file))
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, key+" "); ok {
			count, _ := strconv.ParseUint(strings.TrimSpace(value), 10, 64)
			return count
		}
	}
	return 0
}

// locate finds the groups of a process, named as in /proc.
func locate(process string) (map[string]place, error) {
	membership, err := os.ReadFile("/proc/" + process + "/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return parsePlaces(string(membership), string(mounts)), nil
}

func parsePlaces(membership, mountinfo string) map[string]place {
	paths := map[string]string{} // by controller; "" is the unified hierarchy
	for line := range strings.Lines(membership) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				paths[controller] = fields[2]
			}
		}
	}
	places := map[string]place{}
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, super := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(super) < 3 {
			continue
		}
		for _, controller := range []string{"cpu", "memory", "pids"} {
			path, onV1 := paths[controller]
			matches := super[0] == "cgroup" && slices.Contains(strings.Split(super[2], ","), controller)
			if !onV1 {
				path, matches = paths[""], super[0] == "cgroup2"
			}
			// In a container, the mount may show only a part of the hierarchy.
			if below, err := filepath.Rel(mount[3], path); matches && err == nil && filepath.IsLocal(below) {
				places[controller] = place{filepath.Join(mount[4], below), !onV1}
			}
		}
	}
	return places
}

// delegate makes a v2 controller available beneath the daemon's group, and
// returns the directory to make groups in.
func delegate(own, controller string) (string, error) {
	if filepath.Base(own) == daemonLeaf {
		own = filepath.Dir(own)
	}
	if !slices.Contains(words(own, "cgroup.controllers"), controller) {
		return "", fmt.Errorf("the %s controller is not delegated to %s", controller, own)
	}
	// Only the root has no type, and only the root may keep its processes.
	isRoot := words(own, "cgroup.type") == nil
	if !isRoot {
		if err := vacate(own); err != nil {
			return "", err
		}
	}
	return own, write(own, "cgroup.subtree_control", "+"+controller)
}

// vacate moves a group's processes into its daemonLeaf. Other programs' processes, such
// as the rest of a pipeline, are moved only in a group that is the daemon's to arrange.
func vacate(own string) error {
	members := words(own, "cgroup.procs")
	if len(members) == 0 {
		return nil
	}
	if !isDelegated(own) && !allInFamily(members) {
		return fmt.Errorf("other programs share %s", own)
	}
	leaf := filepath.Join(own, daemonLeaf)
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return err
	}
	if err := write(leaf, "cgroup.procs", strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	for _, member := range words(own, "cgroup.procs") {
		// It may have ended. If it stays, handing down the controller fails.
		_ = write(leaf, "cgroup.procs", member)
	}
	return nil
}

// isDelegated reports whether systemd made a group for one command. Recent versions mark
// each delegated group. With older ones, the name that systemd-run gives has to do.
func isDelegated(dir string) bool {
	mark := make([]byte, 1)
	n, err := syscall.Getxattr(dir, "user.delegate", mark)
	if err == nil && string(mark[:n]) == "1" {
		return true
	}
	name := filepath.Base(dir)
	return strings.HasPrefix(name, "run-") && strings.HasSuffix(name, ".scope")
}

// allInFamily reports whether each process is this one or descends from it.
func allInFamily(pids []string) bool {
	own := map[string]bool{}
	for _, member := range family(os.Getpid()) {
		own[strconv.Itoa(member)] = true
	}
	return !slices.ContainsFunc(pids, func(pid string) bool { return !own[pid] })
}

func isReadOnly(dir string) bool {
	var info unix.Statfs_t
	err := unix.Statfs(dir, &info)
	return err == nil && info.Flags&unix.ST_RDONLY != 0
}

// sweep removes the groups of daemons that were killed. The kernel refuses to
// remove one that is in use.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		var pid, count int
		_, err := fmt.Sscanf(entry.Name(), "towline-%d-%d", &pid, &count)
		if err != nil || pid <= 0 {
			continue
		}
		if err := syscall.Kill(pid, 0); errors.Is(err, syscall.ESRCH) {
			_ = os.Remove(filepath.Join(parent, entry.Name()))
		}
	}
}

// family lists a process and its descendants.
func family(pid int) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		child, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The state and the parent follow the name, which may hold anything.
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], child)
		}
	}
	members := []int{pid}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i]]...)
		delete(children, members[i])
	}
	return members
}

func words(dir, file string) []string {
	text, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return nil
	}
	return strings.Fields(string(text))
}

// write sets a control file, and never creates one.
func write(dir, file, value string) error {
	control, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer control.Close()
	_, err = control.WriteString(value)
	return err
}

func isBusy(err error) bool { return errors.Is(err, syscall.EBUSY) }
