//go:build linux

package console

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

const (
	// maxListed bounds the names shown of one directory, and maxOpen the directories of one call.
	maxListed = 20_000
	maxOpen   = 500
	// A search ends at maxFound matches, or after maxSearched names.
	maxFound    = 300
	maxSearched = 1_000_000
	maxQuery    = 4096
)

func init() {
	addCall("files", listFiles)
	addCall("find", findFiles)
}

// filesArguments has paths as bytes, so base64 in JSON, which keeps a name that is not UTF-8 exact.
type filesArguments struct {
	Paths [][]byte `json:"paths"`
	Query string   `json:"query"`
}

type shownFile struct {
	Path   []byte      `json:"path"`
	Name   string      `json:"name"`
	IsDir  bool        `json:"is_dir,omitzero"`
	Level  rules.Level `json:"level"`
	Held   bool        `json:"held,omitzero"`
	Reason string      `json:"reason"`
}

type listing struct {
	Files     []shownFile `json:"files"`
	Truncated bool        `json:"truncated,omitzero"`
	// Failure says why the directory could not be read.
	Failure string `json:"failure,omitzero"`
}

// listFiles lists directories of the folder itself, since the owner must see what
// is hidden from the agent too.
func listFiles(d *daemon.Daemon, a filesArguments) (any, error) {
	if len(a.Paths) == 0 || len(a.Paths) > maxOpen {
		return nil, fmt.Errorf("from 1 to %d directories can be open at once", maxOpen)
	}
	root, err := os.OpenRoot(d.Status().Folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	listings := make([]listing, len(a.Paths))
	for i, dir := range a.Paths {
		files, err := readDirectory(root, path.Clean(string(dir)), maxListed+1)
		if err != nil {
			listings[i].Failure = safetext.Line(err.Error())
		}
		listings[i].Truncated = len(files) > maxListed
		listings[i].Files, err = withAccess(d, files[:min(len(files), maxListed)])
		if err != nil {
			return nil, err
		}
	}
	return listings, nil
}

// findFiles lists the paths that hold every word of a query, the last word in their own
// name. The shallowest come first, so that dependencies cannot crowd the source out.
func findFiles(d *daemon.Daemon, a filesArguments) (any, error) {
	words := strings.Fields(strings.ReplaceAll(fold(a.Query), "/", " "))
	if len(a.Query) > maxQuery {
		return nil, fmt.Errorf("a search can have at most %d bytes", maxQuery)
	} else if len(words) == 0 {
		return listing{Files: []shownFile{}}, nil
	}
	root, err := os.OpenRoot(d.Status().Folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var found []shownFile
	queue, searched := []string{"."}, 0
	for len(queue) > 0 && len(found) <= maxFound && searched < maxSearched {
		files, _ := readDirectory(root, queue[0], maxSearched-searched) // what cannot be read has no matches
		queue, searched = queue[1:], searched+len(files)
		for _, file := range files {
			name := string(file.Path)
			if file.IsDir {
				queue = append(queue, name)
			}
			if matches(fold(name), words) {
				file.Name = safetext.Line(name)
				found = append(found, file)
			}
		}
	}
	result := listing{Truncated: len(found) > maxFound || searched >= maxSearched}
	result.Files, err = withAccess(d, found[:min(len(found), maxFound)])
	return result, err
}

func fold(text string) string { return strings.ToLower(norm.NFC.String(text)) }

func matches(name string, words []string) bool {
	isMissing := func(word string) bool { return !strings.Contains(name, word) }
	return strings.Contains(path.Base(name), words[len(words)-1]) && !slices.ContainsFunc(words, isMissing)
}

// readDirectory returns up to limit entries, the directories first.
func readDirectory(root *os.Root, parent string, limit int) (files []shownFile, err error) {
	dir, err := root.OpenFile(parent, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(limit)
	if err != nil && err != io.EOF {
		return nil, err
	}
	for _, entry := range entries {
		if name := path.Join(parent, entry.Name()); name != fsguard.ScratchName {
			file := shownFile{Path: []byte(name), Name: safetext.Line(entry.Name()), IsDir: entry.IsDir()}
			files = append(files, file)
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
	return files, nil
}

func withAccess(d *daemon.Daemon, files []shownFile) ([]shownFile, error) {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = string(file.Path)
	}
	all, err := d.Workspace().Access(paths)
	shown := make([]shownFile, len(all))
	for i, access := range all {
		shown[i] = files[i]
		shown[i].Level, shown[i].Held, shown[i].Reason = access.Level, access.Held, safetext.Line(access.Reason)
	}
	return shown, err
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
