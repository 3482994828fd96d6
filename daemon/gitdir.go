//go:build linux

package daemon

import (
	"maps"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
)

// GitDir returns the git directory outside the folder that is shared with it, or "".
func (d *Daemon) GitDir() string { return d.gitDir }

// mountGitDir has commands find a shared git directory where the folder's .git file says it is.
func (d *Daemon) mountGitDir(dir string) {
	if dir == "" || d.workspace.Rules().Level(git.SharedDir, true) == rules.None {
		return
	}
	binds := map[string]string{dir: git.SharedDir}
	maps.Copy(binds, d.config.Sandbox.Binds)
	d.gitDir, d.config.Sandbox.Binds = dir, binds
}
