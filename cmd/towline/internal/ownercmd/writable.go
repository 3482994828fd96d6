package ownercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/protocol"
)

// maxWritable bounds the values of --write, each of which every lookup compares.
const maxWritable = 1000

// writablePaths returns the values of --write as clean paths from the top of the
// folder, with warnings of those that are unlikely to be what the owner meant.
func writablePaths(folder string, settings config.Settings) (paths, warnings []string, err error) {
	for _, setting := range settings {
		if setting.Name != "write" {
			continue
		}
		path, err := writablePath(folder, setting.Value)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", setting.Source, err)
		}
		if slices.Contains(paths, path) {
			continue
		}
		if len(paths) == maxWritable {
			return nil, nil, fmt.Errorf("%s: --write takes up to %d paths; name their directories", setting.Source,
				maxWritable)
		}
		paths = append(paths, path)

		info, err := os.Lstat(filepath.Join(folder, path))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			warnings = append(warnings, fmt.Sprintf("--write names %.200q, which is not in the folder yet; "+
				"it takes a path from the top of the folder, not a pattern", path))
		case err == nil && info.Mode()&fs.ModeSymlink != 0:
			warnings = append(warnings, fmt.Sprintf("--write names %.200q, which is a link; "+
				"to let the agent change what it leads to, name that", path))
		}
	}
	return paths, warnings, nil
}

func writablePath(folder, given string) (string, error) {
	if strings.TrimSpace(given) == "" {
		return "", errors.New("the path is empty; for a folder in which nothing may change, use --preset read-only")
	}
	path := filepath.Clean(given)
	if filepath.IsLocal(path) && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	if filepath.IsAbs(path) {
		// Only the parents are resolved: a link is a file of its own here.
		parent, _ := beneath.Resolve(filepath.Dir(path))
		for _, spelling := range []string{path, filepath.Join(parent, filepath.Base(path))} {
			if inside, ok := subpath.Relative(spelling, folder); ok {
				return inside, nil
			}
		}
		if inside, ok := subpath.Relative(path, protocol.Workspace); ok {
			return inside, nil
		}
		// In a rule, a leading slash means the top of the folder.
		if _, err := os.Lstat(filepath.Join(folder, path)); err == nil {
			return filepath.Join(".", path), nil
		}
	}
	return "", fmt.Errorf("%.200q is outside the shared folder; "+
		"write the path from the top of the folder, such as web/src", given)
}
