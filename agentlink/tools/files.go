package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/protocol"
)

var fileTools = []definition{
	define(Tool{
		Name: "write_file",
		Description: "Create a file or replace all of one, as UTF-8, making any missing directories. To change " +
			"part of an existing file use edit_file, which keeps its encoding and line endings.",
	}, (*run).writeFile),
	define(Tool{
		Name: "edit_file",
		Description: "Replace exact text in a file. The old text must occur exactly once, unless all is set: copy " +
			"it from read_file with its indentation and without line numbers, and add neighbouring lines " +
			"to make it unique.",
	}, (*run).editFile),
	define(Tool{
		Name: "list_dir", ReadOnly: true,
		Description: "List a directory, or a tree with depth, with sizes. Files that the owner has not made " +
			"writable are marked. A tree leaves out what is in .git and node_modules.",
	}, (*run).listDir),
	define(Tool{
		Name: "glob", ReadOnly: true,
		Description: "Find files by name, such as **/*.go or src/**/test_*.py. Files that git ignores are skipped.",
	}, (*run).glob),
	define(Tool{
		Name: "grep", ReadOnly: true,
		Description: "Search file contents with a regular expression, giving path:line:text for each match. Binary " +
			"files and those that git ignores are skipped. Prefer this to running grep or rg.",
	}, (*run).grep),
}

const (
	// mostListed keeps the daemon from sending far more than a result can show.
	mostListed   = 2000
	longestMatch = 400
)

type writeInput struct {
	Path    string `arg:"path,required" doc:"The file, relative to the workspace."`
	Content string `arg:"content,required" doc:"The whole new content."`
	Charset string `arg:"charset" doc:"The encoding to write, such as gbk; UTF-8 by default."`
}

func (r *run) writeFile(ctx context.Context, in writeInput) error {
	charset, err := textfile.ParseCharset(in.Charset)
	if err != nil {
		return err
	}
	content, err := charset.Encode(in.Content)
	if err != nil {
		return err
	}
	outcome, err := r.client.WriteFile(ctx, in.Path, content)
	if err == nil {
		r.say("Wrote %s to %s.", plural(len(content), "byte"), visible(in.Path))
	}
	r.sayOutcome(outcome)
	return err
}

type editInput struct {
	Path    string `arg:"path,required" doc:"The file, relative to the workspace."`
	Old     string `arg:"old,required" doc:"The exact text to replace."`
	New     string `arg:"new,required" doc:"The text to put in its place; empty deletes it."`
	All     bool   `arg:"all" doc:"Replace every occurrence."`
	Charset string `arg:"charset" doc:"The file's encoding if it is not Unicode, such as gbk, shift_jis or windows-1251."`
}

func (r *run) editFile(ctx context.Context, in editInput) error {
	switch in.Old {
	case "":
		return errors.New("old is empty. To add text, give a neighbouring line as old and repeat it in new; " +
			"for a new or empty file use write_file")
	case in.New:
		return errors.New("old and new are the same, so nothing was changed")
	}
	count, outcome, err := r.client.Edit(ctx, in.Path, agentlink.Replacement{
		Old: in.Old, New: in.New, All: in.All, Charset: in.Charset,
	})
	if err == nil {
		r.say("Replaced %s in %s.", plural(count, "occurrence"), visible(in.Path))
	}
	r.sayOutcome(outcome)
	return err
}

type listInput struct {
	Path  string `arg:"path" doc:"The directory; by default the workspace's root."`
	Depth int    `arg:"depth" doc:"How many levels to descend; 1 by default."`
}

var accessMarks = map[string]string{"read": " [read-only]", "view": " [not readable]"}

func (r *run) listDir(ctx context.Context, in listInput) error {
	res, err := r.client.Do(ctx, &protocol.Request{
		Type: protocol.OpList, Path: cmp.Or(in.Path, "."), Depth: in.Depth, Limit: mostListed,
	})
	if err != nil {
		return err
	}
	// Were the end cut, one deep directory could crowd out those beside it.
	depth := max(in.Depth, 1)
	if res.Truncated {
		depth = 1
		for _, e := range res.Entries {
			depth = max(depth, strings.Count(e.Name, "/")) // the last level that came whole
		}
	}
	lines, size, deepest := listing(res.Entries, depth)
	for size > r.room && deepest > 1 {
		depth = deepest - 1
		lines, size, deepest = listing(res.Entries, depth)
	}
	nested := slices.ContainsFunc(res.Entries, func(e protocol.Entry) bool { return strings.Contains(e.Name, "/") })
	truncated := res.Truncated && !nested
	r.sayList(len(lines), truncated, "The directory is empty.", "Use glob with a pattern.",
		func(i int) string { return lines[i] })
	if depth < in.Depth {
		r.say("[There is room only for depth %d. For more, list a subdirectory or use glob.]", depth)
	}
	return nil
}

// inBulk matches what is in a directory that would swamp a tree.
var inBulk = lazy.Regexp(`(^|/)(\.git|node_modules)/`)

// listing describes the entries down to depth, and measures the lines and the tree.
func listing(entries []protocol.Entry, depth int) (lines []string, size, deepest int) {
	for _, e := range entries {
		line, level := visible(e.Name), strings.Count(e.Name, "/")+1
		switch {
		case level > depth || inBulk().MatchString(e.Name):
			continue
		case e.Type == "dir":
			line += "/"
		case e.Type == "symlink":
			line += " -> " + visible(e.Target)
		default:
			line += fmt.Sprintf(" (%s)%s", plural(int(e.Size), "byte"), accessMarks[e.Access])
		}
		lines, size, deepest = append(lines, line), size+len(line)+1, max(deepest, level)
	}
	return lines, size, deepest
}

// sayList adds the items that fit, or says that there are none, or how to get the rest.
func (r *run) sayList(count int, truncated bool, none, narrow string, item func(i int) string) {
	switch shown := r.sayLines(count, r.room, item); {
	case truncated:
		r.say("[Only the first %d are shown, of more than %d. %s]", shown, count, narrow)
	case shown < count:
		r.say("[Only the first %d of %d are shown. %s]", shown, count, narrow)
	case count == 0:
		r.say("%s", none)
	}
}

type globInput struct {
	Pattern string `arg:"pattern,required" doc:"A glob, in which ** spans directories. End it with / to find directories."`
	Path    string `arg:"path" doc:"The directory to search; by default the whole workspace."`
	Ignored bool   `arg:"ignored" doc:"Include files that git ignores."`
}

func nothingFound(sentence string, ignored bool) string {
	if ignored {
		return sentence
	}
	return sentence + " Files that git ignores were skipped; set ignored to include them."
}

// search keeps find from sending far more than can be shown. It is generous, since a
// match takes more room as JSON than as text, and repeats its neighbours' context.
func search[T any](
	ctx context.Context, room int, find func(context.Context, agentlink.Search) ([]T, bool, error), s agentlink.Search,
) ([]T, bool, error) {
	s.MaxBytes = int64(min(room, protocol.MaxContent)) * int64(8+2*min(max(s.Context, 0), protocol.MaxContext))
	found, truncated, err := find(ctx, s)
	if errors.Is(err, protocol.TooLarge) { // for one broadcast, which plain mode's default fits
		s.MaxBytes = 0
		return find(ctx, s)
	}
	return found, truncated, err
}

func (r *run) glob(ctx context.Context, in globInput) error {
	paths, truncated, err := search(ctx, r.room, r.client.Glob, agentlink.Search{
		Pattern: in.Pattern, Path: in.Path, Ignored: in.Ignored, Limit: mostListed,
	})
	if err == nil {
		none := nothingFound("Nothing matches; a directory does only if the pattern ends in /.", in.Ignored)
		r.sayList(len(paths), truncated, none, "Narrow the pattern or the path.",
			func(i int) string { return visible(paths[i]) })
	}
	return err
}
