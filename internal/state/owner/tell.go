//go:build linux

package owner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/state/notices"
)

// sentences are for the verbs that change what the agent sees.
var sentences = map[Verb]string{
	Discard: "The owner discarded your changes to these paths",
	Undo:    "The owner undid changes to these paths",
	"redo":  "The owner restored the undone changes to these paths",
}

// TellAgent leaves the agent word of what one of the owner's verbs has done.
func TellAgent(box *notices.Box, workspace *fsguard.Workspace, verb Verb, outcome fsguard.Outcome) error {
	// That changes were applied is no news, unless they did not land as written, as when the owner's branch had moved.
	if verb == Apply && len(outcome.Notes) > 0 {
		return box.Post("The owner applied changes. " + strings.Join(outcome.Notes, " "))
	}
	sentence, told := sentences[verb]
	if !told || outcome.State == "dropped" { // which is said of the owner's own conflict copies
		return nil
	}
	// The owner's undo reaches the commits of sessions with other rules.
	set := workspace.Rules()
	paths := slices.DeleteFunc(slices.Clone(outcome.Changed), func(path string) bool {
		return set.Level(path, false) == rules.None
	})
	if len(paths) == 0 {
		return nil
	}
	return box.Post(sentence, summarize(paths)...)
}

// summarize names the paths one by one, except that a top directory with many stands for them all.
// Those directories come last, so that a source file is not crowded out by node_modules, or by git's own files.
func summarize(paths []string) []string {
	const many = 9
	byTop := map[string][]string{}
	for _, path := range paths {
		top, _, _ := strings.Cut(path, "/")
		byTop[top] = append(byTop[top], path)
	}
	var files, directories []string
	for _, top := range slices.Sorted(maps.Keys(byTop)) {
		beneath := byTop[top]
		if len(beneath) < many && (top != git.DirName || len(beneath) == 1) {
			files = append(files, beneath...)
		} else {
			directories = append(directories, fmt.Sprintf("%d paths in %s/", len(beneath), top))
		}
	}
	return append(files, directories...)
}
