package hosted

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/archive"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/beneath"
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
	if running == nil {
		if running, err = h.Start(ctx, dir, policy, true); err != nil {
			return err
		}
		defer running.Close()
	}
	daemon := running.(box).Daemon
	if err := daemon.Pause(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, daemon.Resume()) }()
	if err := applyVisible(daemon.Workspace()); err != nil {
		return err
	}

	out := archive.NewWriter(w, h.Disk)
	description, _ := json.Marshal(manifest{manifestVersion, policy}) // it holds only strings
	if err := out.AddFile(manifestName, description); err != nil {
		return err
	}
	home, err := daemonPath(dir, homePath)
	if err != nil {
		return err
	}
	for name, path := range map[string]string{workspaceDir: filepath.Join(dir, workspaceDir), homeDir: home} {
		root, err := openOwn(path)
		if errors.Is(err, fs.ErrNotExist) { // no process has run yet
			continue
		} else if err != nil {
			return err
		}
		defer root.Close()
		if err := out.AddTree(name, root, fsguard.ScratchName); err != nil {
			return err
		}
	}
	return out.Close()
}

// applyVisible brings the folder up to what the sandbox sees. Held paths come
// too: no owner's tools run in a hosted folder.
func applyVisible(workspace *fsguard.Workspace) error {
	changes, err := workspace.Owner().Changes()
	changes = slices.DeleteFunc(changes, func(change fsguard.Change) bool {
		return change.State == fsguard.SetAside || change.State == fsguard.Conflict
	})
	if err == nil && len(changes) > 0 {
		_, err = workspace.Apply(changes)
	}
	return err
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
	// A link here would make some directory of the server's the tenant's own.
	isDir := func(name string) bool {
		stat, err := root.Lstat(name)
		return err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
	}
	if _, err := root.Lstat(homeDir); !isDir(workspaceDir) || err == nil && !isDir(homeDir) {
		return Policy{}, protocol.Errorf(protocol.BadRequest, "the archive's %q and %q must be directories", workspaceDir, homeDir)
	}
	if err := root.RemoveAll(workspaceDir + "/" + fsguard.ScratchName); err != nil {
		return Policy{}, err
	}
	if err := os.Rename(filepath.Join(unpacked, workspaceDir), filepath.Join(dir, workspaceDir)); err != nil {
		return Policy{}, err
	}
	if isDir(homeDir) {
		home, err := daemonPath(dir, homePath)
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(home), 0o700), os.Rename(filepath.Join(unpacked, homeDir), home))
		}
		if err != nil {
			return Policy{}, err
		}
	}
	return policy, h.Remove(staging)
}

func readManifest(root *beneath.Root) (Policy, error) {
	var m manifest
	file, err := root.OpenFile(manifestName, unix.O_RDONLY, 0)
	if err == nil {
		defer file.Close()
		err = json.NewDecoder(io.LimitReader(file, maxManifest)).Decode(&m)
	}
	switch {
	case err != nil || m.Version < 1:
		return Policy{}, protocol.Errorf(protocol.BadRequest, "the archive has no readable %s, so it is no exported session; upload a plain folder as a codebase", manifestName)
	case m.Version > manifestVersion:
		return Policy{}, protocol.Errorf(protocol.BadRequest, "the archive has format version %d and this gateway reads up to %d; upgrade the gateway", m.Version, manifestVersion)
	}
	return m.Policy, m.Validate()
}
