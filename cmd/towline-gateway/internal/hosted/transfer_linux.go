package hosted

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/archive"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/items"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

// An exported session is a manifest, a workspace and a home. None of the daemon's
// own state travels, so an archive has nothing to forge that a tenant could not write.
const (
	manifestName    = "towline-session.json"
	manifestVersion = 1
	maxManifest     = 8 << 20
	homeDir         = "home"
)

type manifest struct {
	Version int `json:"version"`
	Policy
}

func (h host) Export(ctx context.Context, dir string, policy Policy, running Box, w io.Writer) (err error) {
	s, err := locate(dir)
	if err != nil {
		return err
	}
	if running == nil {
		running, err = h.Start(ctx, dir, policy, true)
		if err != nil {
			return err
		}
		defer running.Close()
	}
	daemon := running.(box).Daemon
	// Even a Pause that fails holds new requests back.
	defer func() { err = errors.Join(err, daemon.Resume()) }()
	if err := daemon.Pause(); err != nil {
		return err
	}

	out := archive.NewWriter(w, h.Disk)
	description, _ := json.Marshal(manifest{manifestVersion, policy}) // it holds only strings
	if err := out.AddFile(manifestName, description); err != nil {
		return err
	}
	packAs := func(name string) session.Packer {
		return func(root *beneath.Root, omit ...string) error { return out.AddTree(name, root, omit...) }
	}
	if err := s.Export(daemon.Workspace(), packAs(workspaceDir), packAs(homeDir)); err != nil {
		return err
	}
	return out.Close()
}

func (h host) Import(dir string, content io.Reader) (Policy, error) {
	staging := filepath.Join(dir, "import")
	if _, err := h.Create(staging, content); err != nil {
		return Policy{}, err
	}
	unpacked := filepath.Join(staging, workspaceDir)
	root, err := beneath.Open(unpacked)
	if err != nil {
		return Policy{}, err
	}
	defer root.Close()
	policy, err := readManifest(root)
	if err != nil {
		return Policy{}, err
	}
	home := ""
	if _, err := root.Lstat(homeDir); err == nil {
		home = filepath.Join(unpacked, homeDir)
	}
	// A link in place of either would hand some directory of the server's to the tenant.
	if !isDir(root, workspaceDir) || (home != "" && !isDir(root, homeDir)) {
		return Policy{}, protocol.Errorf(protocol.BadRequest,
			"the archive's %q and %q must be directories", workspaceDir, homeDir)
	}
	if err := os.Rename(filepath.Join(unpacked, workspaceDir), filepath.Join(dir, workspaceDir)); err != nil {
		return Policy{}, err
	}
	s, err := locate(dir)
	if err != nil {
		return Policy{}, err
	}
	if err := s.Adopt(home); err != nil {
		return Policy{}, err
	}
	return policy, h.Remove(staging)
}

func (h host) Inherit(dir, old string) error {
	heir, err := locate(dir)
	if err != nil {
		return err
	}
	replaced, err := locate(old)
	if err != nil {
		return err
	}
	return heir.InheritLogs(replaced)
}

func isDir(root *beneath.Root, name string) bool {
	stat, err := root.Lstat(name)
	return err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}

func readManifest(root *beneath.Root) (Policy, error) {
	unreadable := protocol.Errorf(protocol.BadRequest,
		"the archive has no readable %s, so it is no exported session; upload a plain folder as a codebase",
		manifestName)
	file, err := root.OpenFile(manifestName, unix.O_RDONLY, 0)
	if err != nil {
		return Policy{}, unreadable
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxManifest))
	if err != nil {
		return Policy{}, unreadable
	}
	if err := items.CheckJSON(data); err != nil {
		return Policy{}, err
	}
	var m manifest
	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &m)
	switch {
	case err != nil || m.Version < 1:
		return Policy{}, unreadable
	case m.Version > manifestVersion:
		return Policy{}, protocol.Errorf(protocol.BadRequest,
			"the archive has format version %d and this gateway reads up to %d; upgrade the gateway",
			m.Version, manifestVersion)
	}
	return m.Policy, m.Validate()
}
