//go:build unix

package supaauth

import (
	"context"
	"os/exec"
	"syscall"
)

// shellCommand gives line its own process group, so that a pipeline which hangs is ended whole.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
