//go:build linux

// Package files is the family of operations on the workspace: fs.* and changes.*.
package files

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/protocol"
)

// Config is what the family works with.
type Config struct {
	Workspace *fsguard.Workspace
	// Folder is the shared folder's own path.
	Folder string
	// Aliases are the folder's other paths, through symbolic links.
	Aliases []string
	// OutsideIgnores returns the ignore patterns that lie outside the folder, as they are now.
	OutsideIgnores func() []byte
	// UploadDir holds unfinished uploads, of MaxUploaded bytes in all unless that is zero.
	UploadDir   string
	MaxUploaded int64
}

// Family implements [family.Family].
type Family struct {
	config    Config
	workspace *fsguard.Workspace
	uploads   uploads
}

// New returns the family, and drops the uploads that have expired.
func New(config Config) *Family {
	f := &Family{config: config, workspace: config.Workspace}
	f.uploads.dir = config.UploadDir
	f.uploads.sweepLocked(uploadLife)
	return f
}

// Register adds the family's handlers.
func (f *Family) Register(handlers family.Handlers) {
	f.registerReads(handlers)
	f.registerSearches(handlers)
	f.registerWrites(handlers)
	f.registerChanges(handlers)
}

// Stop forgets the running checksums of uploads. Their parts stay on disk, so
// that an upload survives a restart, and only an fs.write can land one.
func (f *Family) Stop(error) error {
	f.uploads.mu.Lock()
	defer f.uploads.mu.Unlock()
	clear(f.uploads.digests)
	return nil
}

// Relative lets other families take paths as this one does.
func (f *Family) Relative(given string) (string, error) { return f.relative(given) }

// relative turns any of the agent's ways to write a path into the workspace's.
func (f *Family) relative(given string) (string, error) {
	clean := path.Clean(given)
	if path.IsAbs(clean) {
		for _, root := range append([]string{f.config.Folder, protocol.Workspace}, f.config.Aliases...) {
			if inside, ok := subpath.Relative(clean, root); ok {
				return inside, nil
			}
		}
		return "", outside(given)
	}
	above := clean == ".." || strings.HasPrefix(clean, "../")
	// Taking ~ as a name would leave the owner a directory that is risky to remove.
	home := given == "~" || strings.HasPrefix(given, "~/")
	if above || home {
		return "", outside(given)
	}
	return clean, nil
}

func outside(given string) error {
	return protocol.Errorf(protocol.PermissionDenied,
		"%s is outside the workspace; use a path under %s, or a relative one", given, protocol.Workspace)
}

func hashOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
