//go:build linux

package git

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// checkoutMerge merges the edits to one worktree's HEAD, index and operation under way. They
// land together, or the owner's all stand.
type checkoutMerge struct {
	repo *repositoryMerge
	dir  string
	// edits are by their path in dir.
	edits  map[string]*edit
	stands bool
	// index, if set, has both sides' changes to the index.
	index []byte
}

// readCheckouts returns all of the repository's worktrees, edited or not.
func (r *repositoryMerge) readCheckouts() (checkouts []*checkoutMerge) {
	edits := map[string]map[string]*edit{r.dir: {}}
	linked, _ := fs.ReadDir(r.Files, r.dir+"/worktrees") // most have none
	for _, entry := range linked {
		edits[r.dir+"/worktrees/"+entry.Name()] = map[string]*edit{}
	}
	for _, e := range r.edits {
		if e.part != checkoutPart {
			continue
		}
		if edits[e.dir] == nil {
			edits[e.dir] = map[string]*edit{}
		}
		edits[e.dir][e.inner] = e
	}
	for _, dir := range slices.Sorted(maps.Keys(edits)) {
		checkouts = append(checkouts, &checkoutMerge{repo: r, dir: dir, edits: edits[dir], stands: r.standing[dir]})
	}
	return checkouts
}

func (c *checkoutMerge) now(inner string) Side { return c.repo.now(c.dir + "/" + inner) }

func (c *checkoutMerge) isEdited() bool { return len(c.edits) > 0 }

// isNew reports a linked worktree that the edits add. It lands as any files do.
func (c *checkoutMerge) isNew() bool { return c.edits["HEAD"] != nil && !c.edits["HEAD"].Base.IsFile }

// changes reports whether the edits give a path another meaning.
func (c *checkoutMerge) changes(inner string) bool {
	e := c.edits[inner]
	return e != nil && !e.isDirectory() && !c.repo.same(e, c.repo.base(e), e.Want)
}

// wantedHead returns the content of HEAD if the edits land.
func (c *checkoutMerge) wantedHead() string {
	if e := c.edits["HEAD"]; e != nil {
		return e.Want.line()
	}
	return c.now("HEAD").line()
}

// branchOf returns the ref that a HEAD names, or "" if it is detached.
func branchOf(head string) string {
	name, ok := strings.CutPrefix(head, "ref: ")
	if !ok || !isRefName(name) {
		return ""
	}
	return name
}

func commitOf(head string, value func(ref string) string) string {
	if branch := branchOf(head); branch != "" {
		return value(branch)
	}
	return head
}

// branchesInUse returns the branch that the folder has checked out here, and any that is being rebased.
func (c *checkoutMerge) branchesInUse() []string {
	return []string{
		branchOf(c.now("HEAD").line()), c.now("rebase-merge/head-name").line(), c.now("rebase-apply/head-name").line(),
	}
}

// canLand reports whether the owner has left the checkout as the edits found it.
func (c *checkoutMerge) canLand(refs *refsMerge) bool {
	r := c.repo
	if c.isNew() {
		return true
	}
	move := refs.moves[branchOf(c.wantedHead())]
	if !c.now("HEAD").IsFile || move != nil && move.rejected {
		return false
	}
	for inner, e := range c.edits {
		if inner != "index" && inner != "logs/HEAD" && !slices.Contains(traces, inner) && r.touched(e) {
			return false
		}
	}
	// A commit changes no file of the checkout but the log. The owner may also have left and come back.
	if e := c.edits["logs/HEAD"]; r.touched(e) {
		from, to, known := r.readLog(e).move(r.occasion)
		if !known || commitOf(c.now("HEAD").line(), refs.value) != from || commitOf(c.wantedHead(), refs.merged) != to {
			return false
		}
	}
	if !r.touched(c.edits["index"]) {
		return true
	}
	// The owner's index could only stay behind if the branch did. Git's own fast-forward keeps what is staged too.
	return move.lands() && !c.changes("HEAD") && !c.isBusy() && !c.hasStaleIndex() && c.mergeIndex()
}

// hasStaleIndex reports that the owner moved HEAD after the agent had begun staging. The agent saw
// their commit but not their index, so what it committed next may revert theirs.
func (c *checkoutMerge) hasStaleIndex() bool {
	log, taken := c.edits["logs/HEAD"], c.edits["index"].BaseTaken
	return log != nil && !taken.IsZero() && log.BaseWritten.After(taken)
}

// isBusy reports whether an operation is under way on either side.
func (c *checkoutMerge) isBusy() bool {
	return slices.ContainsFunc(operationFiles, func(inner string) bool {
		return c.edits[inner] != nil || c.now(inner).IsFile || c.now(inner).IsDir
	})
}

func (c *checkoutMerge) mergeIndex() bool {
	r, e := c.repo, c.edits["index"]
	var sides [3][]byte
	for i, side := range []Side{e.Base, r.now(e.name), e.Want} {
		content, _ := side.content() // what is not known does not parse
		sides[i] = r.unsplit(e, content)
	}
	c.index = mergeIndexes(sides[0], sides[1], sides[2])
	return c.index != nil
}

func (c *checkoutMerge) rule(refs *refsMerge) {
	r := c.repo
	if c.stands {
		for _, e := range c.edits {
			r.rulings[e.name] = Ruling{Action: Leave}
		}
		c.explain(refs)
		return
	}
	if c.isNew() {
		return
	}
	for inner, e := range c.edits {
		switch {
		case e.isDirectory():
		case !r.touched(e) || !c.wantsToStay():
			r.rulings[e.name] = Ruling{Action: Take}
		case inner == "index":
			r.rulings[e.name] = Ruling{Action: Write, Content: c.index}
		case inner == "logs/HEAD":
			r.rulings[e.name] = Ruling{Action: Write, Content: r.readLog(e).merged().encode()}
		default:
			r.rulings[e.name] = Ruling{Action: Leave}
		}
	}
	from, to := c.now("HEAD").line(), c.wantedHead()
	if from != to && c.wantsToStay() && branchOf(from)+branchOf(to) != "" {
		const sentence = "The checkout%s was switched from %s to %s."
		r.switches = append(r.switches, fmt.Sprintf(sentence, where(c.dir), describeHead(from), describeHead(to)))
	}
}

// wantsToStay is false for a linked worktree that the edits remove.
func (c *checkoutMerge) wantsToStay() bool { return c.wantedHead() != "" }

func describeHead(head string) string {
	if branch := branchOf(head); branch != "" {
		return fmt.Sprintf("the branch %q", shortRef(branch))
	}
	return fmt.Sprintf("the commit %.12q", head)
}

// explain says that the owner's checkout stands, and where the agent's commits are.
func (c *checkoutMerge) explain(refs *refsMerge) {
	r := c.repo
	log := r.readLog(c.edits["logs/HEAD"])
	_, commit, moved := log.move(r.occasion)
	if !moved && !c.changes("HEAD") && !c.changes("index") {
		return // git only refreshed its caches
	}
	r.standing[c.dir] = true
	note := fmt.Sprintf("Git has been used%s meanwhile, so HEAD and the index stay as they are", where(c.dir))
	if head := c.now("HEAD").line(); head != "" {
		note += ", on " + describeHead(head)
	}
	note += ". Any edits to files are left uncommitted there."
	if r.occasion != Undo {
		note += c.placeCommits(refs, commit, log.added)
	}
	r.notes = append(r.notes, note)
}

// placeCommits returns a sentence on the branch that has the commit at which the agent's HEAD ended.
// It makes one for commits that no branch would have.
func (c *checkoutMerge) placeCommits(refs *refsMerge, commit string, log reflog) string {
	const sentence = " The agent's commits are on %q."
	names := append([]string{branchOf(c.wantedHead())}, slices.Sorted(maps.Keys(refs.moves))...)
	for _, name := range names {
		if move := refs.moves[name]; move != nil && move.want == commit && strings.HasPrefix(name, "refs/heads/") {
			if move.rejected {
				return "" // the branch has a note of its own
			}
			return fmt.Sprintf(sentence, shortRef(name))
		}
	}
	onlyLooked := len(log) > 0 && !slices.ContainsFunc(log, func(line logLine) bool {
		return !strings.Contains(string(line), "\tcheckout: ")
	})
	if c.edits["HEAD"] == nil || !commitName().MatchString(c.wantedHead()) || onlyLooked {
		return ""
	}
	return fmt.Sprintf(sentence, refs.rescue("refs/heads/detached", c.wantedHead()))
}
