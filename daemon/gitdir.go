//go:build linux

package daemon

import (
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
)

// GitDir returns the git directory outside the folder that is shared with it, or "".
func (d *Daemon) GitDir() string { return d.gitDir }

// mountGitDir shows commands a shared git directory, unless the rules hide it.
func (d *Daemon) mountGitDir(dir string) {
	if d.workspace.Rules().Level(git.SharedDir, true) > rules.None {
		d.gitDir = dir
	}
}
