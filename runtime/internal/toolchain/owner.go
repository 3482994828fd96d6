// Package toolchain decides what of the owner's machine, beyond the system
// directories, a sandbox sees: the owner's toolchains with their settings and caches,
// and what --mount and --env add.
// It also finds the programs that the daemon itself runs.
//
// Start with [Owner.Discover]. It reads directories and runs nothing. The agent
// can write the shared folder, so a path that leads through the folder, by any
// symbolic link, is never mounted and never run.
package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// maxLinks is the kernel's own bound on the symbolic links in one path.
const maxLinks = 40

// ErrInFolder reports a path that the agent could have redirected or written.
var ErrInFolder = errors.New("it leads through the shared folder")

// Owner is the side of the machine that the sandbox is kept from.
type Owner struct {
	Environ []string // the daemon's environment
	Folder  string   // the shared folder, as an absolute path
	Private []string // directories that no mount may reveal, such as the state directory
}

// Getenv returns a variable of the owner's environment, or "".
func (o Owner) Getenv(name string) string {
	value, _ := o.lookupEnv(name)
	return value
}

func (o Owner) lookupEnv(name string) (string, bool) {
	for _, entry := range slices.Backward(o.Environ) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Resolve follows every symbolic link in an absolute path. It fails with
// [ErrInFolder] if any step lies in the shared folder, wherever the path ends.
func (o Owner) Resolve(path string) (string, error) {
	return resolve(path, RealPath(o.Folder))
}

func resolve(path, folder string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is not an absolute path", path)
	}
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		if next == at {
			continue
		}
		if subpath.Within(next, folder) {
			return "", ErrInFolder
		}
		info, err := os.Lstat(next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		links++
		if links > maxLinks {
			return "", fmt.Errorf("%s has too many symbolic links", path)
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, nil
}

// LookPath finds a program on the owner's PATH, passing over relative entries
// and anything that comes from the shared folder.
func (o Owner) LookPath(name string) (string, error) {
	folder := RealPath(o.Folder)
	for _, dir := range filepath.SplitList(o.Getenv("PATH")) {
		path := filepath.Join(dir, name)
		if resolved, err := resolve(path, folder); err == nil && isProgram(resolved) {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// Command prepares one of the owner's programs to run outside the sandbox, where
// the shared folder neither supplies nor configures it. It runs in the root
// directory, because tools look for project settings in every parent of theirs.
func (o Owner) Command(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	path, err := o.LookPath(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = "/"
	cmd.Env = o.neutralEnviron()
	return cmd, nil
}

// interpreters are what a script's first line looks up on the PATH.
var interpreters = []string{"bash", "sh", "node", "python", "python3"}

// neutralEnviron is the owner's environment without what points into the folder.
func (o Owner) neutralEnviron() []string {
	folder := RealPath(o.Folder)
	inFolder := func(path string) bool {
		_, err := resolve(path, folder)
		return errors.Is(err, ErrInFolder)
	}
	dirs := slices.DeleteFunc(filepath.SplitList(o.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || slices.ContainsFunc(interpreters, func(name string) bool {
			return inFolder(filepath.Join(dir, name))
		})
	})
	environ := []string{"PATH=" + strings.Join(dirs, ":")}
	for _, entry := range o.Environ {
		name, value, _ := strings.Cut(entry, "=")
		words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`:=, "'`, r) })
		// A folder's name may itself hold one of those separators.
		named := o.Folder != "" && strings.Contains(value, o.Folder+"/")
		if name != "PATH" && !named && !inFolder(value) && !slices.ContainsFunc(words, inFolder) {
			environ = append(environ, entry)
		}
	}
	return environ
}

// RealPath is [beneath.Resolve] for a setting such as $HOME, which may be unset or lead
// nowhere. It returns "" for a path that is not absolute, and leaves as it is a path that
// this user cannot follow, since the sandbox cannot either.
func RealPath(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	resolved, err := beneath.Resolve(path)
	if err != nil {
		return filepath.Clean(path)
	}
	return resolved
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
