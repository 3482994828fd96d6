//go:build linux

package git

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// connectedPatience bounds the check, since a FIFO among the objects would stop git for ever.
const connectedPatience = 20 * time.Second

// hasObjects asks git whether all that the rulings refer to would be there. While edits wait, the
// owner's git may prune what they build on. It reports true if git cannot tell.
func (r *repositoryMerge) hasObjects() bool {
	ids := r.neededObjects()
	promised, _ := fs.Glob(r.Files, r.dir+"/objects/pack/*.promisor") // a partial clone lacks objects by design
	reshaped := r.edits[r.dir+"/shallow"] != nil || r.edits[r.dir+"/objects/info/alternates"] != nil
	if len(ids) == 0 || r.Folder == "" || len(promised) > 0 || reshaped {
		return true
	}
	h := openHost(r.Folder)
	defer h.close()
	dir := r.Locate(r.dir)
	borrowed, err := borrow(h, repository{gitDir: dir, commonDir: dir})
	if err != nil {
		return true
	}
	defer os.RemoveAll(borrowed.dir)
	if borrowed.addObjects(r.dir, r.locateAdded()) != nil {
		return true
	}
	ctx, stop := context.WithTimeout(context.Background(), connectedPatience)
	defer stop()
	walks := func(ids []string) bool {
		cmd := borrowed.command(ctx, "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
		cmd.Stdin = strings.NewReader(strings.Join(ids, "\n"))
		return cmd.Run() == nil
	}
	return walks(ids) || !walks(nil)
}

// locateAdded returns where on the host the objects are that the edits so far bring.
func (r *repositoryMerge) locateAdded() map[string]string {
	for name, e := range r.edits {
		if e.part == objectPart && e.Want.IsFile {
			r.added[name] = e.Want
		}
	}
	places := map[string]string{}
	for name, side := range r.added {
		places[name] = side.Locate()
	}
	return places
}

// neededObjects returns the objects that the rulings name, and that the folder's files do not.
func (r *repositoryMerge) neededObjects() (ids []string) {
	add := func(name string, want Side) {
		content, _ := want.content()
		now, _ := r.now(name).content()
		known := map[string]bool{}
		for _, id := range r.objectsIn(name, now) {
			known[id] = true
		}
		ids = append(ids, slices.DeleteFunc(r.objectsIn(name, content), func(id string) bool {
			return known[id] || !commitName().MatchString(id)
		})...)
	}
	for name, e := range r.edits {
		action := r.rulings[name].Action
		namesObjects := e.part == refPart || slices.Contains([]string{"HEAD", "index", "logs/HEAD"}, e.inner)
		if namesObjects && (action == AsFile || action == Take) {
			add(name, e.Want)
		}
	}
	for name, ruling := range r.rulings {
		if ruling.Action == Write {
			add(name, sideOf(ruling.Content))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// objectsIn returns the words of a ref, packed-refs, a reflog or an index that may name objects.
func (r *repositoryMerge) objectsIn(name string, content []byte) (ids []string) {
	e := r.edits[name]
	if e == nil || e.inner != "index" {
		for _, line := range parseReflog(content) {
			from, to := line.values()
			ids = append(ids, from, to)
		}
		return ids
	}
	x, err := parseIndex(r.unsplit(e, content))
	if err != nil {
		return nil
	}
	const submoduleMode = 0o160000
	for _, entry := range x.entries {
		if binary.BigEndian.Uint32(entry.fixed[modeAt:]) != submoduleMode {
			ids = append(ids, hex.EncodeToString(entry.fixed[statSize:]))
		}
	}
	return ids
}
