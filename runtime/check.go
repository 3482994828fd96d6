//go:build linux

package runtime

import (
	"context"
	"fmt"
	"os"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/towline-dev/towline/runtime/internal/backend"
)

// Check reports what this machine has and lacks for a sandbox of config's Kind and
// Image. For bubblewrap it builds a real one around an empty folder.
func Check(ctx context.Context, config Config) []Finding {
	var findings []Finding
	for _, found := range config.backend().Check(ctx, config.settings()) {
		findings = append(findings, Finding(found))
	}
	if config.Kind != Docker {
		err := trySandbox(ctx)
		trial := backend.NewFinding("sandbox", "a command ran in a sandbox over a FUSE mount", err)
		findings = append(findings, Finding(trial))
	}
	return findings
}

func trySandbox(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "towline-check")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := Start(ctx, Config{
		Folder:     dir + "/folder",
		StateDir:   dir + "/state",
		ServeMount: func(device int) (func(), error) { return serveFUSE(device, &fs.Inode{}) },
	})
	if err != nil {
		return err
	}
	defer s.Close()
	exit, err := s.Exec(ctx, Command{Script: "test -d " + workspace})
	if err == nil && exit.Code != 0 {
		return fmt.Errorf("a test command exited with %d", exit.Code)
	}
	return err
}

// serveFUSE is a Config.ServeMount for a go-fuse tree.
func serveFUSE(device int, root fs.InodeEmbedder) (stop func(), err error) {
	options := &fs.Options{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	mountpoint := fmt.Sprint("/dev/fd/", device) // go-fuse's name for a mount that is made already
	server, err := fuse.NewServer(fs.NewNodeFS(root, options), mountpoint, &fuse.MountOptions{MaxWrite: 1 << 20})
	if err != nil {
		return nil, err
	}
	go server.Serve()
	return server.Wait, nil
}
