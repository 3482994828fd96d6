//go:build linux

package bwrap

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unicode"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// arguments uses only options that bubblewrap 0.6 has.
func arguments(p *backend.Plan) []string {
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
		"--proc", "/proc", "--dev", "/dev", "--bind", p.Shm, "/dev/shm", "--remount-ro", "/dev",
	}
	if _, err := os.Stat("/proc/keys"); err == nil {
		args = append(args, "--ro-bind", os.DevNull, "/proc/keys") // it lists the owner's keys
	}
	if os.Geteuid() == 0 {
		args = append(args, coverProc()...)
	}
	if !p.HostNetwork {
		args = append(args, "--unshare-net", "--hostname", p.Hostname)
	}
	for _, dir := range p.SystemDirs {
		if target, err := os.Readlink(dir); err == nil && !filepath.IsAbs(target) {
			args = append(args, "--symlink", target, dir)
		}
	}
	args = append(args, "--symlink", "../tmp", "/var/tmp")
	args = append(args, "--info-fd", fmt.Sprint(mounterInfo))
	staged := map[string]string{} // the target of each mount on the stage, to that of its tree
	for _, tree := range stagedTrees(p) {
		for _, m := range tree {
			staged[m.Target] = tree[0].Target
		}
	}
	for _, m := range p.Mounts {
		top, isStaged := staged[m.Target]
		if isStaged && top != m.Target {
			continue
		}
		if isStaged {
			m.Source = stage{p.StateDir}.path(top)
		}
		option := "--ro-bind"
		if m.Writable {
			option = "--bind"
		}
		args = append(args, option, m.Source, m.Target)
	}
	// The binary is passed open, so an upgrade or removal since changes nothing.
	args = append(args, "--remount-ro", "/", "--chdir", "/", "--", fmt.Sprint("/proc/self/fd/", mounterBinary))
	return append(args, helper.Args(fmt.Sprint(mounterSocket))...)
}

// coverProc keeps the kernel's own files from root, who owns them and so needs no
// capability. bubblewrap leaves /proc/sys writable, and core_pattern there runs any
// program on the host.
func coverProc() (args []string) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		path := "/proc/" + entry.Name()
		if unicode.IsDigit(rune(entry.Name()[0])) || entry.Type() == fs.ModeSymlink {
			continue
		}
		if entry.IsDir() {
			args = append(args, "--ro-bind", path, path)
			continue
		}
		info, err := entry.Info()
		if err != nil || info.Mode().Perm() != 0o444 {
			args = append(args, "--ro-bind", os.DevNull, path)
		}
	}
	return args
}
