//go:build linux

package console

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/review"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

// shownReview is a review as the page draws it: one list of rows, whose text is escaped.
type shownReview struct {
	Label string      `json:"label"`
	Name  string      `json:"name"`
	Rows  []*shownRow `json:"rows"`
	// Updated is when the last change in it was made. Undo takes nothing later.
	Updated  time.Time      `json:"updated,omitzero"`
	Commands []shownCommand `json:"commands,omitzero"`
}

// shownRow is a file, a folded directory, which has Files, or a repository, which has Git.
type shownRow struct {
	// ID stays the same while the row's Version changes.
	ID      string `json:"id"`
	Version string `json:"version"`
	Name    string `json:"name"`
	From    string `json:"from,omitzero"`
	// Paths are what undo and redo take.
	Paths   [][]byte      `json:"paths"`
	Kind    fsguard.Kind  `json:"kind,omitzero"`
	State   fsguard.State `json:"state"`
	Reason  string        `json:"reason,omitzero"`
	Changes []changeKey   `json:"changes,omitzero"`

	Added     int      `json:"added,omitzero"`
	Deleted   int      `json:"deleted,omitzero"`
	Generated bool     `json:"generated,omitzero"`
	Warnings  []string `json:"warnings,omitzero"`

	// Clash says why the row cannot be applied.
	Clash        string `json:"clash,omitzero"`
	CanOverwrite bool   `json:"can_overwrite,omitzero"`
	// Group is the set-aside group, and Command what made it.
	Group   string `json:"group,omitzero"`
	Command string `json:"command,omitzero"`

	Fold string `json:"fold,omitzero"`
	// Files has a stand-in for the folded files of each state, which the page swaps for them when it needs them.
	Files []*shownRow `json:"files,omitzero"`
	// StandsFor counts the files of a stand-in, less its empty directories.
	StandsFor *int      `json:"stands_for,omitzero"`
	Git       *shownGit `json:"git,omitzero"`

	file   *review.File
	sides  *review.Clash
	folded func() []*shownRow
}

type shownCommand struct {
	Time    time.Time `json:"time"`
	Text    string    `json:"text"`
	Failure string    `json:"failure,omitzero"`
}

// find returns the file or the stand-in that has a version, or nil.
func (r *shownReview) find(version string) *shownRow {
	isIt := func(row *shownRow) bool { return row.Version == version && row.Git == nil && row.Fold == "" }
	rows := slices.Clone(r.Rows)
	for _, row := range r.Rows {
		rows = append(rows, row.Files...)
	}
	if i := slices.IndexFunc(rows, isIt); i >= 0 {
		return rows[i]
	}
	for _, row := range rows {
		if row.folded == nil {
			continue
		}
		if i := slices.IndexFunc(row.folded(), isIt); i >= 0 {
			return row.folded()[i]
		}
	}
	return nil
}

func showReview(task string, opened *review.Review) *shownReview {
	shown := &shownReview{Label: task, Name: safetext.Line(task), Updated: opened.Task.Updated, Rows: []*shownRow{}}
	shown.addPart(opened.Part, "")
	for _, aside := range opened.SetAside {
		for _, row := range shown.addPart(aside.Part, aside.Group) {
			row.Reason, row.Command = safetext.Line(aside.Reason), reveal(shorten(commandOf(aside.Request)))
		}
	}
	shown.addClashes(opened.Clashes)
	for _, command := range opened.Commands {
		failure := strings.ReplaceAll(command.Error, "_", " ")
		if failure == "" && command.ExitCode != nil && *command.ExitCode != 0 {
			failure = fmt.Sprint("exit ", *command.ExitCode)
		}
		shown.Commands = append(shown.Commands, shownCommand{command.Time, reveal(shorten(command.Text)), failure})
	}
	return shown
}

func commandOf(request string) string { return strings.TrimPrefix(request, protocol.OpExec+" ") }

// addPart adds the rows of the workspace or of a set-aside group, and returns them.
func (r *shownReview) addPart(part review.Part, group string) (rows []*shownRow) {
	for _, files := range [][]review.File{part.Files, part.Held} {
		for i := range files {
			rows = append(rows, showFile(&files[i], group))
		}
	}
	for _, fold := range part.Folds {
		rows = append(rows, showFold(fold, group))
	}
	for _, repository := range part.Git {
		row := showRow(repository.Row, group, "")
		row.Git = showGit(repository)
		rows = append(rows, row)
	}
	r.Rows = append(r.Rows, rows...)
	return rows
}

func showRow(row review.Row, group, suffix string) *shownRow {
	shown := &shownRow{
		ID: digest(group, row.Path, suffix), Version: digest(group, row.Path, row.Version),
		Name: safetext.Line(row.Path) + suffix, Paths: [][]byte{[]byte(row.Path)},
		State: row.State, Reason: safetext.Line(row.Reason), Clash: safetext.Line(row.Clash), Group: group,
	}
	for _, change := range row.Waiting {
		shown.Changes = append(shown.Changes, keyOf(change))
	}
	return shown
}

func showFile(file *review.File, group string) *shownRow {
	suffix := ""
	if file.IsDir() {
		suffix = "/"
	}
	row := showRow(file.Row, group, suffix)
	row.file, row.Kind, row.Generated = file, file.Kind, file.Generated
	row.Added, row.Deleted = file.Added, file.Removed
	if file.From != "" {
		row.From, row.Paths = safetext.Line(file.From), append(row.Paths, []byte(file.From))
	}
	if file.Within != "" {
		fold := safetext.Line(file.Within)
		row.Warnings = append(row.Warnings, "Shown apart from the rest of "+fold+"/, which is folded.")
	}
	if len(file.SharedWith) > 0 {
		others := safetext.Line(strings.Join(file.SharedWith, ", "))
		row.Warnings = append(row.Warnings, "It also has edits by "+others+", which go with it.")
	}
	return row
}

func showFold(fold review.Fold, group string) *shownRow {
	fold.Waiting = nil // its files have them
	row := showRow(fold.Row, group, "/")
	row.Fold = fold.Why
	byState := map[fsguard.State][]*review.File{}
	for i, file := range fold.Files {
		byState[file.State] = append(byState[file.State], &fold.Files[i])
	}
	for _, state := range slices.Sorted(maps.Keys(byState)) {
		row.Files = append(row.Files, standIn(fold.Path, state, byState[state], group))
	}
	return row
}

// standIn returns one row for the files of a fold that are in one state. Its version covers all of theirs.
func standIn(dir string, state fsguard.State, files []*review.File, group string) *shownRow {
	parts, size := []string{string(state)}, 0
	for _, file := range files {
		parts = append(parts, file.Path, file.Version)
		if !file.IsDir() {
			size++
		}
	}
	row := showRow(review.Row{Path: dir, State: state, Version: digest(parts...)}, group, "/")
	row.StandsFor = &size
	if waits(state) {
		key := changeKey{Path: []byte(dir), State: state, Group: group, Fingerprint: row.Version, Folded: true}
		row.Changes = []changeKey{key}
	} else if dir == "." {
		row.Paths = nil // these files lie among the source, so no directory names them
		for _, file := range files {
			row.Paths = append(row.Paths, []byte(file.Path))
		}
	}
	row.folded = sync.OnceValue(func() (rows []*shownRow) {
		for _, file := range files {
			rows = append(rows, showFile(file, group))
		}
		return rows
	})
	return row
}

// addClashes gives each file that clashes both its sides, and adds a row for each conflict copy.
func (r *shownReview) addClashes(clashes []review.Clash) {
	byID := map[string]*shownRow{}
	for _, row := range r.Rows {
		byID[row.ID] = row
	}
	for i, clash := range clashes {
		if len(clash.Waiting) == 0 {
			continue
		}
		first := clash.Waiting[0]
		if clash.State == fsguard.Conflict {
			row := showRow(clash.Row, first.Group, "")
			row.Clash, row.Added, row.Deleted, row.sides = "", clash.Yours.Added, clash.Yours.Removed, &clashes[i]
			r.Rows = append(r.Rows, row)
		} else if row := byID[digest(first.Group, clash.Path, "")]; row != nil && row.file != nil {
			// This fingerprint covers the owner's side too, so that overwriting replaces no other.
			row.Changes = slices.DeleteFunc(row.Changes, func(k changeKey) bool { return string(k.Path) == first.Path })
			row.Changes = append(row.Changes, keyOf(first))
			row.Version, row.sides = digest(row.Version, first.Fingerprint), &clashes[i]
			row.CanOverwrite = clash.CanOverwrite
		}
	}
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

type shownGit struct {
	Refs    []shownRef    `json:"refs,omitzero"`
	Commits []shownCommit `json:"commits,omitzero"`
	Notes   []string      `json:"notes,omitzero"`
}

type shownRef struct {
	Name string `json:"name"`
	Move string `json:"move"`
}

type shownCommit struct {
	ID      string `json:"id"`
	Author  string `json:"author"`
	Message string `json:"message"`
}

func showGit(repository review.Repository) *shownGit {
	shown := &shownGit{Notes: lines(repository.Notes)}
	for _, ref := range repository.Refs {
		from, to := shortRef(ref.From), shortRef(ref.To)
		move := fmt.Sprintf("moves from %s to %s", from, to)
		if from == "" {
			move = "is new, at " + to
		} else if to == "" {
			move = "is deleted, and was at " + from
		}
		shown.Refs = append(shown.Refs, shownRef{shortRef(ref.Name), move})
	}
	for _, commit := range repository.Commits {
		author, _, _ := strings.Cut(commit.Author, " <")
		shown.Commits = append(shown.Commits, shownCommit{
			ID: shortRef(commit.ID), Author: safetext.Short(author, 60), Message: reveal(shorten(commit.Message)),
		})
	}
	return shown
}

// shortRef gives an object's id or a ref's name as git's own output does.
func shortRef(name string) string {
	const fullID, shortID = 40, 7
	if len(name) >= fullID && strings.Trim(name, "0123456789abcdef") == "" {
		return name[:shortID]
	}
	return safetext.Short(strings.TrimPrefix(strings.TrimPrefix(name, "refs/heads/"), "refs/"), 200)
}
