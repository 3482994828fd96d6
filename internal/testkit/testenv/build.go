package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Root returns the directory of the checkout.
func Root() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/towline-dev/towline").Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Build compiles commands of this module as a release does, such as
// "cmd/towline", into a new directory that any user may run them from. It is for
// TestMain, which removes the directory.
func Build(commands ...string) (dir string, err error) {
	dir, err = os.MkdirTemp("", "towline-bin-")
	if err != nil {
		return "", err
	}
	args := []string{"build", "-trimpath", "-ldflags=-s -w", "-o", dir + string(filepath.Separator)}
	for _, command := range commands {
		args = append(args, "github.com/towline-dev/towline/"+command)
	}
	build := exec.Command("go", args...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		os.RemoveAll(dir)
		return "", fmt.Errorf("building %v: %w\n%s", commands, err, out)
	}
	return dir, os.Chmod(dir, 0o755)
}
