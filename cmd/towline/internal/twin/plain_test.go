//go:build linux

package twin

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// plain is the side without Towline: the agent works in the owner's own shell.
type plain struct {
	*machine
	background []*exec.Cmd
}

func (p *plain) up(string) error { return nil }

func (p *plain) agent(script string) (string, error) { return p.run(script) }

func (p *plain) stopped(string) error { return nil }

func (p *plain) towline(_, instead string) error {
	_, err := p.run(instead)
	return err
}

func (p *plain) start(script string) error {
	cmd := p.command(context.Background(), script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.background = append(p.background, cmd)
	return nil
}

func (p *plain) fileOperation(r request) error {
	path := filepath.Join(p.folder, r.Path)
	switch r.Type {
	case "fs.write":
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return os.WriteFile(path, []byte(r.Content), 0o644)
	case "fs.edit":
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(strings.Replace(string(content), r.Old, r.New, 1)), 0o644)
	case "fs.rename":
		return os.Rename(path, filepath.Join(p.folder, r.To))
	case "fs.remove":
		return os.Remove(path)
	}
	return fmt.Errorf("%s is no file operation", r.Type)
}

func (p *plain) close() {
	for _, cmd := range p.background {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have ended
		_ = cmd.Wait()
	}
}
