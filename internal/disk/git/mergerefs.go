//go:build linux

package git

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

const (
	stashRef = "refs/stash"
	// unknownValue is one that no ref has.
	unknownValue = "?"
)

// refMove is the change that some edits make to one ref. A value is "" for no ref.
type refMove struct {
	now, want string
	// rejected means that the ref stays, since it is not where the edits found it, or is in use.
	rejected bool
}

func (m *refMove) lands() bool { return m != nil && !m.rejected && m.now != m.want }

// refsMerge merges a repository's refs, whether loose or packed, with their logs.
type refsMerge struct {
	*repositoryMerge
	// moves has the refs that the edits change, by name.
	moves map[string]*refMove
	// packedEdit is nil if the edits leave packed-refs alone. The next two are its sides.
	packedEdit             *edit
	basePacked, wantPacked map[string]string
	nowPacked              func() map[string]string
	// packedDirs has each name that a packed ref lies beneath, with those refs.
	packedDirs func() map[string][]string
	// unpacked has the refs to take out of packed-refs.
	unpacked map[string]bool
}

// readRefs reports false if the edits' meaning cannot be told.
func (r *repositoryMerge) readRefs() (*refsMerge, bool) {
	refs := &refsMerge{repositoryMerge: r, moves: map[string]*refMove{}, unpacked: map[string]bool{}}
	refs.nowPacked = sync.OnceValue(func() map[string]string {
		content, _ := r.now(r.dir + "/" + packedRefs).content()
		return parsePacked(content)
	})
	refs.packedDirs = sync.OnceValue(refs.findPackedDirs)
	names := map[string]bool{}
	for _, e := range r.edits {
		if strings.HasPrefix(e.inner, "reftable/") {
			return nil, false
		}
		if e.part != refPart || !strings.HasPrefix(e.inner, "refs/") || e.isDirectory() {
			continue
		}
		if _, known := e.Want.content(); !known {
			return nil, false
		}
		names[e.inner] = true
	}
	refs.packedEdit = refs.editOf(packedRefs)
	if e := refs.packedEdit; e != nil {
		base, haveBase := r.base(e).content()
		want, haveWant := e.Want.content()
		if !haveBase || !haveWant {
			return nil, false
		}
		refs.basePacked, refs.wantPacked = parsePacked(base), parsePacked(want)
	}
	for _, packed := range []map[string]string{refs.basePacked, refs.wantPacked} {
		for name := range packed {
			if refs.basePacked[name] != refs.wantPacked[name] && isRefName(name) {
				names[name] = true
			}
		}
	}
	for name := range names {
		refs.readMove(name)
	}
	return refs, true
}

// isRefName keeps a name that comes from a file's content within the refs directory.
func isRefName(name string) bool {
	return strings.HasPrefix(name, "refs/") && name == path.Clean(name) && !strings.ContainsRune(name, 0)
}

func (r *refsMerge) findPackedDirs() map[string][]string {
	dirs := map[string][]string{}
	for name := range r.nowPacked() {
		for dir := parent(name); dir != ""; dir = parent(dir) {
			dirs[dir] = append(dirs[dir], name)
		}
	}
	return dirs
}

func (r *refsMerge) editOf(inner string) *edit { return r.edits[r.dir+"/"+inner] }

// value returns a ref as the folder has it.
func (r *refsMerge) value(name string) string {
	if loose := r.now(r.dir + "/" + name); loose.IsFile {
		return loose.line()
	}
	return r.nowPacked()[name]
}

// merged returns a ref as the merge leaves it.
func (r *refsMerge) merged(name string) string {
	if ruling := r.rulings[r.dir+"/"+name]; ruling.Action == Write {
		return sideOf(ruling.Content).line()
	}
	if move := r.moves[name]; move.lands() {
		return move.want
	}
	return r.value(name)
}

// logEdit is an edit of a reflog, beside the folder's version.
type logEdit struct {
	// added and removed are the lines by which the edit would change the folder's, and
	// owners those that neither of its sides has.
	added, removed, owners reflog
	now                    reflog
}

func (r *repositoryMerge) readLog(e *edit) logEdit {
	if e == nil {
		return logEdit{}
	}
	baseContent, haveBase := r.base(e).content()
	wantContent, haveWant := e.Want.content()
	nowContent, _ := r.now(e.name).content()
	base, want, now := parseReflog(baseContent), parseReflog(wantContent), parseReflog(nowContent)
	log := logEdit{added: want.without(base, now), owners: now.without(base, want), now: now}
	if haveBase && haveWant {
		log.removed = base.without(want)
	}
	return log
}

// move returns the values between which the log says that the edit moved its ref.
func (l logEdit) move(occasion Occasion) (from, to string, known bool) {
	switch {
	case occasion == Undo && len(l.removed) > 0:
		to, from = l.removed.span()
	case occasion != Undo && len(l.added) > 0:
		from, to = l.added.span()
	default:
		return "", "", false
	}
	return from, to, true
}

// merged returns the folder's log with the edit.
func (l logEdit) merged() reflog { return append(l.now.without(l.removed), l.added...) }

func (r *refsMerge) readMove(name string) {
	now := r.value(name)
	seen := r.seen(name, now)
	want := r.wanted(name, seen)
	if want == seen {
		return
	}
	move := &refMove{now: now, want: want, rejected: now != seen && now != want}
	if move.rejected && now != "" {
		// An earlier part of the same work may have landed by itself.
		log := r.readLog(r.editOf("logs/" + name))
		from, _, known := log.move(r.occasion)
		move.rejected = !known || from != now || len(log.owners) > 0
	}
	// A change to packed-refs does not reach a loose ref, which the rules may protect.
	if r.editOf(name) == nil && r.now(r.dir+"/"+name).IsFile {
		move.rejected = now != want
	}
	r.moves[name] = move
}

// seen returns the value that the edits found.
func (r *refsMerge) seen(name, now string) string {
	loose, log := r.editOf(name), r.editOf("logs/"+name)
	if loose != nil && loose.Base.IsFile {
		if _, known := r.base(loose).content(); !known {
			return unknownValue
		}
		return r.base(loose).line()
	}
	// It was packed, if it was there at all, and the owner may have moved and packed it since.
	if from, _, known := r.readLogIfTouched(log).move(r.occasion); known && now != "" {
		return from
	}
	switch {
	case r.packedEdit != nil:
		return r.basePacked[name]
	case r.now(loose.name).IsFile, now == "", log != nil && !r.touched(log):
		return r.nowPacked()[name]
	}
	if packed, err := fs.Stat(r.Files, r.dir+"/"+packedRefs); err == nil && !packed.ModTime().After(loose.Time) {
		return now
	}
	return unknownValue
}

func (r *refsMerge) readLogIfTouched(e *edit) logEdit {
	if !r.touched(e) {
		return logEdit{}
	}
	return r.readLog(e)
}

// wanted returns the value that the edits leave.
func (r *refsMerge) wanted(name, seen string) string {
	if loose := r.editOf(name); loose != nil && loose.Want.IsFile {
		return loose.Want.line()
	}
	if r.packedEdit != nil {
		return r.wantPacked[name]
	}
	// Taking the loose file away uncovers the packed value, unless the owner has packed over that.
	packed := r.nowPacked()[name]
	if packed != seen && r.now(r.dir+"/"+name).IsFile {
		return packed
	}
	if packed == seen && r.occasion == Undo {
		_, to, _ := r.readLog(r.editOf("logs/" + name)).move(Undo)
		return to
	}
	return ""
}

// reject leaves to the owner each checkout whose branch stays, and each branch whose checkout
// stays. It reports whether that came to anything new, which may call for more.
func (r *refsMerge) reject(checkouts []*checkoutMerge) (more bool) {
	for name, move := range r.moves {
		if move.lands() && move.now == "" && r.isBlocked(name) {
			move.rejected, more = true, true
		}
	}
	for _, c := range checkouts {
		if !c.stands && c.isEdited() && !c.canLand(r) {
			c.stands, more = true, true
		}
		for _, name := range c.branchesInUse() {
			// Git logs a move of the branch that is checked out, so without that line it was not.
			checkedOutSince := !c.isEdited() && r.editOf("logs/"+name) != nil && r.now(c.dir+"/logs/HEAD").IsFile
			if r.moves[name].lands() && (c.stands || checkedOutSince) {
				r.moves[name].rejected, more = true, true
			}
		}
	}
	return more
}

// isBlocked reports whether a ref cannot be made, since its name is a directory of another's, or the reverse.
func (r *refsMerge) isBlocked(name string) bool {
	others := slices.Clone(r.packedDirs()[name])
	if r.now(r.dir + "/" + name).IsDir {
		for _, file := range r.filesIn(r.dir + "/" + name) {
			others = append(others, file[len(r.dir)+1:])
		}
	}
	for dir := parent(name); dir != ""; dir = parent(dir) {
		others = append(others, dir)
	}
	return slices.ContainsFunc(others, func(other string) bool { return r.merged(other) != "" })
}

func (r *refsMerge) rule() {
	asWritten := r.landAsWritten()
	for _, e := range r.edits {
		switch {
		case e.part != refPart:
		case e.isDirectory() && (asWritten || !e.Want.IsDir && !r.now(e.name).IsFile):
		case asWritten:
			r.rulings[e.name] = Ruling{Action: Take}
		default:
			r.rulings[e.name] = Ruling{Action: Leave}
		}
	}
	if asWritten {
		return
	}
	stashMerged := r.mergeStash()
	for _, name := range slices.Sorted(maps.Keys(r.moves)) {
		if move := r.moves[name]; move.lands() {
			r.set(name, move.want)
		} else if move.rejected {
			r.explain(name, move)
		}
	}
	for _, e := range r.edits {
		name, isLog := strings.CutPrefix(e.inner, "logs/")
		if e.part == refPart && isLog && !e.isDirectory() && (name != stashRef || !stashMerged) {
			r.ruleLog(e, r.moves[name])
		}
	}
	if len(r.unpacked) > 0 {
		name := r.dir + "/" + packedRefs
		content, _ := r.now(name).content()
		r.rulings[name] = Ruling{Action: Write, Content: withoutPacked(content, r.unpacked)}
	}
}

// landAsWritten reports whether the files themselves will do, as when the owner has left the refs alone.
func (r *refsMerge) landAsWritten() bool {
	for name, move := range r.moves {
		loose := r.editOf(name)
		uncovers := r.packedEdit == nil && !loose.Want.IsFile
		if move.rejected || uncovers && r.nowPacked()[name] != move.want {
			return false
		}
	}
	for _, e := range r.edits {
		if e.part == refPart && (r.touched(e) || e.isDirectory() && r.now(e.name).IsFile) {
			return false
		}
	}
	return true
}

// set gives a ref a value. The folder's packed-refs only ever loses lines by it.
func (r *refsMerge) set(name, value string) {
	file, loose := r.dir+"/"+name, r.editOf(name)
	switch {
	case value == "" && r.nowPacked()[name] != "":
		r.unpacked[name] = true
		r.rulings[file] = Ruling{Action: Write}
	case loose != nil && loose.Want.line() == value:
		r.rulings[file] = Ruling{Action: Take}
	case value == "":
		r.rulings[file] = Ruling{Action: Write}
	default:
		r.rulings[file] = Ruling{Action: Write, Content: []byte(value + "\n")}
	}
}

func (r *refsMerge) ruleLog(e *edit, move *refMove) {
	switch {
	case move != nil && move.rejected:
	case !r.touched(e), move.lands() && move.want == "":
		r.rulings[e.name] = Ruling{Action: Take}
	case move.lands():
		r.rulings[e.name] = Ruling{Action: Write, Content: r.readLog(e).merged().encode()}
	}
}

// mergeStash merges the stash as the stack that it is, if both sides have used it. The edits'
// entries go beneath the owner's, so that the owner's next pop gets what they expect.
func (r *refsMerge) mergeStash() bool {
	e := r.editOf("logs/" + stashRef)
	if !r.touched(e) {
		return false
	}
	delete(r.moves, stashRef)
	log := r.readLog(e)
	stack := slices.Concat(log.added, log.now.without(log.removed)).rechained()
	if len(stack) == 0 {
		r.set(stashRef, "")
		r.rulings[e.name] = Ruling{Action: Write}
		return true
	}
	_, top := stack.span()
	r.set(stashRef, top)
	r.rulings[e.name] = Ruling{Action: Write, Content: stack.encode()}
	if len(log.added) > 0 && len(stack) > len(log.added) {
		r.notef("The owner has used the stash%s too, so the agent's entries are at the bottom, from stash@{%d}.",
			where(r.dir), len(stack)-len(log.added))
	}
	return true
}

// explain says that a ref stays, and keeps the commits that it would have had.
func (r *refsMerge) explain(name string, move *refMove) {
	ref := fmt.Sprintf("The ref %q%s", shortRef(name), where(r.dir))
	if strings.HasPrefix(name, "refs/heads/") {
		ref = fmt.Sprintf("The branch %q%s", shortRef(name), where(r.dir))
	}
	switch {
	case strings.HasPrefix(name, "refs/remotes/"): // the next fetch settles it
	case r.occasion == Undo:
		r.notef("%s has moved or been checked out since, so it stays, with any commits of the agent's in it.", ref)
	case commitName().MatchString(move.want):
		kept := r.rescue(name, move.want)
		r.notef("%s stays as the owner has it by now. The agent's commits are on %q.", ref, kept)
	default:
		r.notef("%s stays as the owner has it by now.", ref)
	}
}

// rescue gives a commit a ref near the one that it was meant for, and returns that ref's short name.
func (r *refsMerge) rescue(name, commit string) string {
	kind, rest, found := strings.Cut(strings.TrimPrefix(name, "refs/"), "/")
	if !found || r.merged("refs/"+kind) != "" {
		kind, rest = "heads", strings.TrimPrefix(name, "refs/")
	}
	free := fmt.Sprintf("refs/%s/towline/%s", kind, rest)
	const attempts = 1000
	for n := 2; n < attempts && r.merged(free) != commit; n++ {
		if r.merged(free) == "" && r.moves[free] == nil && !r.isBlocked(free) {
			break
		}
		free = fmt.Sprintf("refs/%s/towline-%d/%s", kind, n, rest)
	}
	if r.merged(free) == "" {
		r.rulings[r.dir+"/"+free] = Ruling{Action: Write, Content: []byte(commit + "\n")}
	}
	return shortRef(free)
}

func shortRef(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "refs/heads/"), "refs/tags/")
}
