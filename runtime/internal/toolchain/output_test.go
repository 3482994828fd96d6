//go:build linux

package toolchain

import (
	"errors"
	"os/exec"
	"testing"
)

func TestAProgramThatSaysTooMuchIsStopped(t *testing.T) {
	if _, err := Output(exec.Command("head", "-c", "8M", "/dev/zero")); !errors.Is(err, errLongOutput) {
		t.Errorf("got %v", err)
	}
	if text, err := Output(exec.Command("echo", "brief")); err != nil || string(text) != "brief\n" {
		t.Errorf("got %q, %v", text, err)
	}
}
