package hosted

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/archive"
	"github.com/towline-dev/towline/internal/disk/beneath"
)

func (h host) Snapshot(dir string, running Box, w io.Writer) (err error) {
	s, err := locate(dir)
	if err != nil {
		return err
	}
	out, err := archive.NewCloner(w)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	pack := func() error { return s.PackWhole(out.AddTree) }
	if running == nil {
		return pack()
	}
	daemon := running.(box).Daemon
	// Even a Pause that fails holds new requests back.
	defer func() { err = errors.Join(err, daemon.Resume()) }()
	if err := daemon.Pause(); err != nil {
		return err
	}
	return daemon.Workspace().HoldStill(pack)
}

func (h host) Restore(dir string, snapshot io.Reader) error {
	staging := filepath.Join(dir, "restore")
	if err := os.MkdirAll(staging, 0o700); err != nil {
		return err
	}
	root, err := beneath.Open(staging)
	if err != nil {
		return err
	}
	defer root.Close()
	inodes, err := archive.Restore(root, snapshot)
	if err != nil {
		return err
	}
	s, err := locate(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.AdoptWhole(staging, inodes); err != nil {
		return err
	}
	return os.Remove(staging)
}

func (h host) Changed(dir string, since time.Time) bool {
	s, err := locate(dir)
	return err != nil || s.ChangedSince(since)
}
