//go:build linux

package toolchain

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// coverCredentials returns mounts that put something empty over each credential
// file that mount would show. It looks where tools keep them rather than walking
// the tree, which would take seconds.
func coverCredentials(mount Mount, scratch string) ([]Mount, error) {
	dirs := []string{mount.Source}
	if filepath.Base(mount.Target) == "versions" {
		dirs = append(find(mount.Source, "*"), find(mount.Source, "*/etc")...)
		dirs = append(dirs, find(mount.Source, "*/envs/*")...)
	}
	var covers []Mount
	for _, dir := range dirs {
		// What a link leads to is either not shown, or is covered under its own name.
		if canonical(dir) != dir {
			continue
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink != 0 || !matchesAny(entry.Name(), credentialNames...) {
				continue
			}
			blank, err := makeBlank(scratch, entry.IsDir())
			if err != nil {
				return nil, fmt.Errorf("hide %s from the sandbox: %w", filepath.Join(dir, entry.Name()), err)
			}
			target := filepath.Join(mount.Target, strings.TrimPrefix(dir, mount.Source), entry.Name())
			covers = append(covers, Mount{Source: blank, Target: target})
		}
	}
	return covers, nil
}

// makeBlank returns an empty file or directory. Tools take that for no settings,
// where /dev/null on a mount without devices would be an error to them.
func makeBlank(scratch string, dir bool) (string, error) {
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return "", err
	}
	if dir {
		path := filepath.Join(scratch, "empty-dir")
		return path, os.MkdirAll(path, 0o755)
	}
	path := filepath.Join(scratch, "empty-file")
	return path, os.WriteFile(path, nil, 0o644)
}
