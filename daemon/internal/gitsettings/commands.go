//go:build linux

package gitsettings

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/sandbox"
	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// Surround makes the handlers that run commands bring the settings up to date first, and afterwards tell
// the agent of the differences that matter to the command.
func (s *Settings) Surround(handlers family.Handlers, lazy *sandbox.Lazy) {
	for _, op := range []string{protocol.OpExec, protocol.OpProcStart, protocol.OpProcWrite} {
		handler := handlers[op]
		run := handler.Run
		handler.Run = func(ctx context.Context, c *family.Call) error {
			script := c.Cmd
			if op == protocol.OpProcWrite {
				script = string(c.Content) // it may be a shell's next line
			}
			s.current(strings.Contains(script, "git"))
			s.lookForNeeds(ctx, lazy)
			err := run(ctx, c)
			if err == nil {
				s.noteRepositories(c.Result.Changed)
				s.tell(c, script)
			}
			return err
		}
		handlers[op] = handler
	}
}

// noteRepositories learns of those that lie too deep to be looked for, once the agent has worked in them.
func (s *Settings) noteRepositories(changed []string) {
	const maxWorktrees = 256
	s.mu.Lock()
	defer s.mu.Unlock()
	known := len(s.mirrorer.Worktrees)
	for _, name := range changed {
		dir, _ := git.Dir(name)
		worktree := path.Dir(dir)
		isNew := strings.Contains(worktree, "/") && !slices.Contains(s.mirrorer.Worktrees, worktree)
		if isNew && len(s.mirrorer.Worktrees) < maxWorktrees {
			s.mirrorer.Worktrees = append(s.mirrorer.Worktrees, worktree)
		}
	}
	if len(s.mirrorer.Worktrees) > known && !s.hosted {
		s.reloadLocked()
	}
}

func (s *Settings) tell(c *family.Call, script string) {
	notices := s.latest().Notices
	if len(notices) == 0 {
		return
	}
	// Git's complaints come last, and output can be long.
	const tail = 2 << 10
	stdout, stderr := c.Result.Stdout, c.Result.Stderr
	output := fmt.Appendf(nil, "%s\n%s\n%s",
		stdout[max(0, len(stdout)-tail):], stderr[max(0, len(stderr)-tail):], strings.Join(c.Result.Changed, "\n"))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, notice := range notices {
		if !s.told[notice.Agent] && notice.Concerns(script, output) {
			s.told[notice.Agent] = !notice.Repeats
			c.Notice(notice.Agent)
		}
	}
}

// lookForNeeds asks the sandbox about the programs and paths that it has not yet been asked about, since
// only it knows what its image and mounts hold. If it cannot answer, the next command asks again.
func (s *Settings) lookForNeeds(ctx context.Context, lazy *sandbox.Lazy) {
	needs := s.unknownNeeds()
	if len(needs) == 0 {
		return
	}
	box, err := lazy.Start(ctx)
	if err != nil {
		return
	}
	missing, err := findMissing(ctx, box, needs)
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, need := range needs {
		s.mirrorer.Missing[need] = slices.Contains(missing, strconv.Itoa(i))
	}
	if len(missing) > 0 {
		s.reloadLocked()
	}
}

func (s *Settings) unknownNeeds() (needs []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, need := range s.mirror.Needs {
		if _, known := s.mirrorer.Missing[need]; !known {
			needs = append(needs, need)
		}
	}
	return needs
}

// findMissing returns the positions of the needs that the sandbox lacks, in decimal.
func findMissing(ctx context.Context, box *runtime.Sandbox, needs []string) ([]string, error) {
	var script strings.Builder
	for i, need := range needs {
		test := "command -v " + shellescape.Quote(need)
		if rest, inHome := strings.CutPrefix(need, "~/"); inHome {
			test = "test -e ~/" + shellescape.Quote(rest)
		} else if strings.HasPrefix(need, "/") {
			test = "test -e " + shellescape.Quote(need)
		}
		fmt.Fprintf(&script, "%s >/dev/null 2>&1 || echo %d\n", test, i)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	output := box.NewOutput(false)
	defer output.Release()
	if _, err := box.Exec(ctx, runtime.Command{Script: script.String(), Output: output}); err != nil {
		return nil, err
	}
	return strings.Fields(string(output.View(protocol.DefaultOutput).Stdout)), nil
}
