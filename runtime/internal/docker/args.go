//go:build linux

package docker

import (
	"debug/elf"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/helper"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// ownDir holds the helper and its socket inside a container.
const ownDir = "/.towline"

// proxyVariables are what the Docker client copies from its settings into
// every container, passwords included, unless they are named on its command line.
var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"}

// runArgs spells out every setting that an image or an engine could
// otherwise change.
func runArgs(p *backend.Plan, name string) ([]string, error) {
	args := []string{
		"run", "--rm", "--name=" + name, "--label=towline.folder=" + p.Owner.Folder, "--pull=never",
		"--attach=stderr", "--sig-proxy=false", "--log-driver=none", "--init=false", "--no-healthcheck",
		"--workdir=/", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only",
		"--ipc=private", "--shm-size=" + p.ShmSize(),
		// The mount reports the owner's ids, which a remapping engine would not show.
		fmt.Sprintf("--user=%d:%d", os.Geteuid(), os.Getegid()), "--userns=host",
	}
	if p.HostNetwork {
		args = append(args, "--network=host")
	} else {
		args = append(args, "--network=none")
	}
	for _, variable := range proxyVariables {
		// With no value here or in the client's environment, it is left unset.
		args = append(args, "--env="+variable, "--env="+strings.ToLower(variable))
	}
	limits := p.Limits
	if err := limits.Validate(); err != nil {
		return nil, err
	}
	if limits.Memory != 0 {
		args = append(args, fmt.Sprint("--memory=", limits.Memory), fmt.Sprint("--memory-swap=", limits.Memory))
	}
	if limits.CPUs != 0 {
		// Docker refuses more than the machine has.
		cpus := min(limits.CPUs, float64(runtime.NumCPU()))
		args = append(args, "--cpus="+strconv.FormatFloat(cpus, 'f', 3, 64))
	}
	if limits.Pids != 0 {
		args = append(args, fmt.Sprint("--pids-limit=", limits.Pids))
	}
	own, argv, err := helperInContainer(p.StateDir)
	if err != nil {
		return nil, fmt.Errorf("prepare this program to run in a container: %w", err)
	}
	mounts := slices.Concat(p.Mounts, own)
	// Docker refuses two mounts with one target, so only the last is given.
	last := map[string]int{}
	for i, m := range mounts {
		last[m.Target] = i
	}
	for i, m := range mounts {
		if last[m.Target] == i {
			args = append(args, mountOption(m, p.StateDir))
		}
	}
	args = append(args, "--entrypoint="+argv[0], "--", p.Image)
	return append(args, argv[1:]...), nil
}

// mountOption writes a line of CSV, so that a comma in a path stays in it.
func mountOption(m toolchain.Mount, stateDir string) string {
	var line strings.Builder
	fields := []string{"type=bind", "source=" + m.Source, "target=" + m.Target, fmt.Sprint("readonly=", !m.Writable)}
	if options, ok := layerOptions(m, stateDir); ok {
		// The engine mounts a nameless volume with these options, and removes it with the container.
		fields = []string{
			"type=volume", "target=" + m.Target, "volume-nocopy", "volume-driver=local",
			"volume-opt=type=overlay", "volume-opt=device=overlay", "volume-opt=o=nosuid,nodev," + options,
		}
	}
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder cannot fail
	return "--mount=" + strings.TrimSuffix(line.String(), "\n")
}

// layerOptions reports false unless the mount is layered and the state directory's filesystem is known
// to hold a layer. The engine has no second try, so the mount is otherwise read-only.
func layerOptions(m toolchain.Mount, stateDir string) (string, bool) {
	var stat unix.Statfs_t
	if !m.Layered || unix.Statfs(stateDir, &stat) != nil {
		return "", false
	}
	able := []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC}
	options, err := backend.LayerOptions(stateDir, m)
	return options, err == nil && slices.Contains(able, uint32(stat.Type))
}

// helperInContainer returns the mounts and the command that run this binary as the
// helper in any image. A dynamically linked one brings its own loader and libraries.
func helperInContainer(stateDir string) (mounts []toolchain.Mount, argv []string, err error) {
	program, err := runningProgram(stateDir)
	if err != nil {
		return nil, nil, err
	}
	mounts = []toolchain.Mount{
		{Source: program, Target: ownDir + "/helper"},
		{Source: filepath.Join(stateDir, socketName), Target: ownDir + "/socket"},
	}
	argv = append([]string{ownDir + "/helper"}, helper.Args(ownDir+"/socket")...)
	loader, err := programLoader(program)
	if err != nil || loader == "" {
		return mounts, argv, err
	}
	mounts = append(mounts, toolchain.Mount{Source: loader, Target: ownDir + "/loader"})
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, nil, err
	}
	for line := range strings.Lines(string(maps)) {
		if start := strings.IndexByte(line, '/'); start > 0 && strings.Contains(line[:start], " r-xp ") {
			// After an upgrade, the library's successor has its path.
			library := strings.TrimSuffix(strings.TrimSpace(line[start:]), " (deleted)")
			if name := libraryName(library); name != "" {
				mounts = append(mounts, toolchain.Mount{Source: library, Target: ownDir + "/lib/" + name})
			}
		}
	}
	return mounts, append([]string{ownDir + "/loader", "--library-path", ownDir + "/lib"}, argv...), nil
}

// runningProgram returns a path to the very binary that is running, which takes a
// copy once an upgrade has replaced it.
func runningProgram(stateDir string) (string, error) {
	running, err := os.Open("/proc/self/exe")
	if err != nil {
		return "", err
	}
	defer running.Close()
	path, _ := os.Executable()
	atPath, errAtPath := os.Stat(path)
	info, err := running.Stat()
	if err == nil && errAtPath == nil && os.SameFile(info, atPath) {
		return path, nil
	}
	path = filepath.Join(stateDir, "docker-helper")
	os.Remove(path)
	duplicate, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(duplicate, running)
	closeErr := duplicate.Close()
	return path, errors.Join(err, closeErr)
}

// programLoader returns the dynamic loader that a program needs, or "" for none.
func programLoader(path string) (string, error) {
	program, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}

// libraryName returns the name by which programs ask for a shared library, or "".
func libraryName(path string) string {
	library, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer library.Close()
	if names, _ := library.DynString(elf.DT_SONAME); len(names) > 0 {
		return names[0]
	}
	return ""
}
