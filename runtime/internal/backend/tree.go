package backend

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// A Tree is a toolchain's mount and those on it, parents first. It shows credentials until all are
// made, so a running sandbox must get it whole.
type Tree []toolchain.Mount

// An Update changes the toolchains of a running sandbox.
type Update struct {
	Remove []string // the targets of trees
	Add    []Tree   // each replaces any that is at its target
	// Reread has the targets of layered trees. The kernel remembers which names a layer lacks, and is to forget.
	Reread []string
}

// An Updater is a Machine whose toolchains can change while it runs.
type Updater interface {
	// Update may have done a part of its work when it fails.
	Update(Update) error
}

// DirFor names the directory beneath parent that belongs to a path of the sandbox.
func DirFor(parent, target string) string {
	digest := sha256.Sum256([]byte(target))
	return fmt.Sprintf("%s/%x", parent, digest[:8])
}

// LayerDir takes a layered mount's writes. It lies outside the private home, where a command could
// swap it for a link.
func LayerDir(stateDir, target string) string { return DirFor(stateDir+"/layers", target) }

// LayerOptions makes a layered mount's directories, and returns overlayfs's options for it.
func LayerOptions(stateDir string, m toolchain.Mount) (string, error) {
	dir := LayerDir(stateDir, m.Target)
	if strings.ContainsAny(m.Source+dir, `,:\"`) {
		return "", fmt.Errorf("overlayfs cannot take the path of %s or %s", m.Source, dir)
	}
	for _, name := range []string{"/upper", "/work"} {
		if err := os.MkdirAll(dir+name, 0o755); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work,index=off", m.Source, dir), nil
}
