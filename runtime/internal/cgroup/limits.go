// Package cgroup limits a sandbox's memory, processor time and processes, and
// tells when a limit was hit.
//
// [New] makes a group beneath the daemon's own, on cgroup v2 or v1, so that limits
// set on the daemon still hold. [Watch] reads a group that Docker made. The
// sandbox's helper shares the group with its commands, so the caller adds the
// helper's threads to the limit on processes.
package cgroup

import (
	"fmt"
	"slices"
	"strconv"
)

const (
	minMemory = 32 << 20 // less cannot hold the helper and a shell
	minCPUs   = 0.01     // the kernel's shortest quota
	maxCPUs   = 4096
	maxPids   = 4_000_000 // just below the kernel's bound
	cpuPeriod = 100_000   // microseconds
)

// Limits bound a whole sandbox. Zero means no limit.
type Limits struct {
	Memory int64   // bytes, with no swap beyond them
	CPUs   float64 // processors' worth of time
	Pids   int     // processes and threads
}

// Validate reports a limit that no sandbox could run under.
func (l Limits) Validate() error {
	switch {
	case l.Memory != 0 && l.Memory < minMemory:
		return fmt.Errorf("--memory is %d bytes and must be at least 32 MiB; give a unit, as in 512M", l.Memory)
	case l.CPUs != 0 && !(l.CPUs >= minCPUs && l.CPUs <= maxCPUs): // NaN too
		return fmt.Errorf("--cpus is %v and must be from %v to %v", l.CPUs, minCPUs, maxCPUs)
	case l.Pids < 0 || l.Pids > maxPids:
		return fmt.Errorf("--pids is %d and must be from 1 to %d", l.Pids, maxPids)
	}
	return nil
}

// Hits counts how often a group's limits were reached. Commands share the group,
// so a rise during one that failed is a likely cause rather than a proof.
type Hits struct {
	Memory uint64 // processes killed for want of memory
	Pids   uint64 // forks refused
}

// A setting is a value for one of a controller's files.
type setting struct {
	file, value string
	swap        bool // the file is absent where the kernel does not account for swap
}

// settings lists what to write for each controller that l needs.
func (l Limits) settings(controller string, unified bool) []setting {
	memory := strconv.FormatInt(l.Memory, 10)
	quota, period := strconv.Itoa(int(l.CPUs*cpuPeriod)), strconv.Itoa(cpuPeriod)
	switch {
	case controller == "pids":
		return []setting{{file: "pids.max", value: strconv.Itoa(l.Pids)}}
	case controller == "cpu" && unified:
		return []setting{{file: "cpu.max", value: quota + " " + period}}
	case controller == "cpu":
		return []setting{{file: "cpu.cfs_period_us", value: period}, {file: "cpu.cfs_quota_us", value: quota}}
	case unified:
		return []setting{{file: "memory.max", value: memory}, {file: "memory.swap.max", value: "0", swap: true}}
	}
	return []setting{
		{file: "memory.limit_in_bytes", value: memory},
		{file: "memory.memsw.limit_in_bytes", value: memory, swap: true},
	}
}

func (l Limits) controllers() []string {
	var names []string
	for name, used := range map[string]bool{"memory": l.Memory != 0, "cpu": l.CPUs != 0, "pids": l.Pids != 0} {
		if used {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
