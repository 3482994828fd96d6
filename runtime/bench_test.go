//go:build linux

package runtime

import (
	"os/exec"
	"testing"
)

// BenchmarkTrue sets a sandboxed command beside its floor, a plain fork.
func BenchmarkTrue(b *testing.B) {
	config := Config{Folder: b.TempDir(), StateDir: b.TempDir(), ServeMount: loopback(b.TempDir())}
	s, err := Start(b.Context(), config)
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	sh, err := s.OpenShell(b.Context(), "/", nil)
	if err != nil {
		b.Fatal(err)
	}
	// The test's mount caches nothing, so commands start outside it.
	in := func(e executor) error {
		output := s.NewOutput(false)
		defer output.Release()
		_, err := e.Exec(b.Context(), Command{Script: "true", Dir: "/", Output: output})
		return err
	}
	for name, run := range map[string]func() error{
		"fork":  func() error { return exec.Command("bash", "-c", "true").Run() },
		"exec":  func() error { return in(s) },
		"shell": func() error { return in(sh) },
		"start": func() error {
			config.StateDir = b.TempDir()
			fresh, err := Start(b.Context(), config)
			if err != nil {
				return err
			}
			return fresh.Close()
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
