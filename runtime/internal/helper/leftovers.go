//go:build linux

package helper

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// These keep a reply within maxReply. The rest show as those are stopped.
const (
	maxLeftovers = 256
	maxPrograms  = 4
)

// Leftover is the processes of one tag that have outlived the command that was given it.
type Leftover struct {
	Tag Tag
	// Programs are the first few of their names, each once.
	Programs []string
	// Shell is the pid of a shell that has the tag too, since that was its latest command, or 0.
	Shell int
}

// Leftovers lists the live processes that belong to no running job or shell command.
func (c *Client) Leftovers() ([]Leftover, error) {
	r, err := c.ask(request{Op: opLeftovers}, 0)
	return r.Leftovers[:min(len(r.Leftovers), maxLeftovers)], err
}

func (s *server) leftovers() []Leftover {
	var all []Leftover
	for _, p := range processes() {
		tag, err := tagOf(p.pid)
		if err != nil || s.accountsFor(p.pid, tag) {
			continue
		}
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.pid))
		if err != nil {
			continue // it has ended
		}
		at := slices.IndexFunc(all, func(l Leftover) bool { return l.Tag == tag })
		if at < 0 {
			at = len(all)
			all = append(all, Leftover{Tag: tag, Shell: s.jobWith(tag)})
		}
		program := strings.TrimSuffix(string(name), "\n")
		if len(all[at].Programs) < maxPrograms && !slices.Contains(all[at].Programs, program) {
			all[at].Programs = append(all[at].Programs, program)
		}
		if len(all) == maxLeftovers {
			break
		}
	}
	return all
}

// accountsFor reports whether a process is a job, or has the tag of a command that still runs.
func (s *server) accountsFor(pid int, tag Tag) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isJob := s.jobs[pid]
	return isJob || s.running[tag]
}

func (s *server) jobWith(tag Tag) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pid := range s.jobs {
		if has, err := tagOf(pid); err == nil && has == tag {
			return pid
		}
	}
	return 0
}
