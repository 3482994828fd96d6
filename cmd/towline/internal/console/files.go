//go:build linux

package console

import (
	"cmp"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

const maxListed = 20_000

type shownFile struct {
	Path   []byte      `json:"path"`
	Name   string      `json:"name"`
	IsDir  bool        `json:"is_dir,omitzero"`
	Level  rules.Level `json:"level"`
	Reason string      `json:"reason"`
}

// listFiles lists a directory of the folder itself, since the owner must see what
// is hidden from the agent too.
func (c *Console) listFiles(d *daemon.Daemon, a arguments) (any, error) {
	root, err := os.OpenRoot(c.folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	parent := path.Clean(string(a.Path))
	dir, err := root.OpenFile(parent, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(maxListed + 1)
	if err != nil && err != io.EOF {
		return nil, err
	}
	files, set := []shownFile{}, d.Workspace().Rules()
	for _, entry := range entries[:min(len(entries), maxListed)] {
		if name := path.Join(parent, entry.Name()); name != fsguard.ScratchName {
			why := set.Explain(name, entry.IsDir())
			files = append(files, shownFile{
				Path: []byte(name), Name: safetext.Line(entry.Name()), IsDir: entry.IsDir(),
				Level: why.Level, Reason: safetext.Line(why.Reason),
			})
		}
	}
	slices.SortFunc(files, func(a, b shownFile) int {
		if a.IsDir == b.IsDir {
			return cmp.Compare(a.Name, b.Name)
		} else if a.IsDir {
			return -1
		}
		return 1
	})
	return map[string]any{"files": files, "truncated": len(entries) > maxListed}, nil
}

// refusingRule explains an event that failed on a path which the rules restrict.
func refusingRule(set *rules.Set, folder string, e daemon.Event) string {
	refusedByCode := e.Error == protocol.NotFound || e.Error == protocol.PermissionDenied
	refused := e.Kind == daemon.EventRefused || refusedByCode && ops.Of(e.Op).OnePath
	if !refused {
		return ""
	}
	name := path.Clean(e.Subject)
	for _, root := range []string{folder, protocol.Workspace} {
		if inside, ok := subpath.Relative(name, root); ok {
			name = inside
		}
	}
	if !filepath.IsLocal(name) {
		return ""
	}
	why := set.Explain(name, false)
	if why.Level == rules.Write || e.Error == protocol.NotFound && why.Level != rules.None {
		return ""
	}
	return safetext.Line(why.Level.String() + " " + why.Reason)
}
