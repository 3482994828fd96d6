package toolchain

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// maxStandInMounts bounds the mounts on one stand-in. bubblewrap's start slows with
// the square of their number, and fails near 3,000.
const maxStandInMounts = 256

// withoutCredentials returns mounts that show what mount would, less its credential
// files. It looks where tools keep them rather than walking the tree, which would
// take seconds.
//
// A cover hides only the file that is there now: one that the owner adds, or renames
// into its place, shows. So a directory that keeps settings gets a stand-in, on
// which its other entries are mounted one by one.
func withoutCredentials(mount Mount, scratch string) ([]Mount, error) {
	if !keepsSettings(mount) {
		return coverCredentials(mount, scratch)
	}
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, err
	}
	parent, err := os.MkdirTemp(scratch, "stand-in")
	if err != nil {
		return nil, err
	}
	standIn := filepath.Join(parent, "dir")
	entries, err := makeStandIn(standIn, mount, scratch)
	if len(entries) > maxStandInMounts {
		return coverCredentials(mount, scratch)
	}
	return append([]Mount{{Source: standIn, Target: mount.Target}}, entries...), err
}

// keepsSettings reports whether mount is the top of an installation, its etc, or a
// directory of installations.
func keepsSettings(mount Mount) bool {
	name, parent := filepath.Base(mount.Target), filepath.Base(filepath.Dir(mount.Target))
	if !isDir(mount.Source) {
		return false
	}
	isInstallation := matchesAny(parent, "versions", "envs") || isDir(filepath.Join(mount.Source, "bin"))
	return isInstallation || matchesAny(name, "etc", "versions", "envs")
}

// makeStandIn makes dir with the links and mount points for mount's entries, and
// returns the mounts that fill it.
func makeStandIn(dir string, mount Mount, scratch string) (mounts []Mount, err error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(mount.Source)
	for _, entry := range entries {
		child, path := mount.child(entry.Name()), filepath.Join(dir, entry.Name())
		var more []Mount
		switch {
		case matchesAny(entry.Name(), credentialNames...):
		case entry.Type() == fs.ModeSymlink:
			// Mounting it would show what it leads to, wherever that is.
			if target, gone := os.Readlink(child.Source); gone == nil {
				err = os.Symlink(target, path)
			}
		case keepsSettings(child):
			more, err = makeStandIn(path, child, scratch)
		case entry.IsDir():
			err = os.Mkdir(path, 0o755)
			if err == nil {
				more, err = coverCredentials(child, scratch)
			}
		case entry.Type().IsRegular():
			more = []Mount{child}
			err = os.WriteFile(path, nil, 0o644)
		}
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, more...)
	}
	return mounts, nil
}

// coverCredentials returns mount, and mounts that put something empty over the
// credential files that it has now.
func coverCredentials(mount Mount, scratch string) ([]Mount, error) {
	mounts := []Mount{mount}
	for dirs := []Mount{mount}; len(dirs) > 0; dirs = dirs[1:] {
		entries, _ := os.ReadDir(dirs[0].Source)
		descend := keepsSettings(dirs[0])
		for _, entry := range entries {
			child := dirs[0].child(entry.Name())
			switch {
			case entry.Type() == fs.ModeSymlink:
				// What it leads to is either not shown, or is covered under its own name.
			case matchesAny(entry.Name(), credentialNames...):
				blank, err := makeBlank(scratch, entry.IsDir())
				if err != nil {
					return nil, fmt.Errorf("hide %s from the sandbox: %w", child.Source, err)
				}
				mounts = append(mounts, Mount{Source: blank, Target: child.Target})
			case descend && keepsSettings(child):
				dirs = append(dirs, child)
			}
		}
	}
	return mounts, nil
}

func (m Mount) child(name string) Mount {
	return Mount{Source: filepath.Join(m.Source, name), Target: filepath.Join(m.Target, name)}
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

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
