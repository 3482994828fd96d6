package ownercmd

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// describeHiding says what the rules in force hide, and in a line for each rule,
// what they then show again.
func describeHiding(folder string, set *rules.Set) (hidden string, reopened []string) {
	const namedRules = 5
	reopenings := set.Reopenings(os.DirFS(folder))
	for _, r := range reopenings[:min(len(reopenings), namedRules)] {
		reopened = append(reopened, safetext.Short(r.Rule.String(), 80)+" opens "+some(r.Patterns, 4))
	}
	if len(reopenings) > namedRules {
		reopened = append(reopened, "and "+count(len(reopenings)-namedRules, "other rule"))
	}

	patterns := set.Hidden()
	if len(patterns) == 0 {
		return "nothing", reopened
	}
	if files := hiddenNearTop(folder, set); len(files) > 0 {
		hidden = some(files, 8) + "; and whatever else matches " + some(patterns, 3)
	} else {
		hidden = "whatever matches " + some(patterns, 4)
	}
	if len(reopened) > 0 {
		hidden += ", except where it is reopened"
	}
	return hidden + " (see towline explain)", reopened
}

// hiddenNearTop names the hidden files near the top of the folder. It looks no
// further, so that starting takes no longer in a large one.
func hiddenNearTop(folder string, set *rules.Set) []string {
	const (
		maxEntries    = 1000
		costOfOpening = 10 // in entries
	)
	var hidden []string
	seen := 0
	for dirs := []string{"."}; len(dirs) > 0 && seen < maxEntries; dirs = dirs[1:] {
		dir, err := os.Open(filepath.Join(folder, dirs[0]))
		if err != nil {
			continue
		}
		entries, _ := dir.ReadDir(maxEntries - seen)
		dir.Close()
		seen += len(entries) + costOfOpening
		for _, entry := range entries {
			name := path.Join(dirs[0], entry.Name())
			isHidden := set.Level(name, entry.IsDir()) == rules.None
			switch {
			case isHidden && entry.IsDir():
				hidden = append(hidden, name+"/")
			case isHidden:
				hidden = append(hidden, name)
			case entry.IsDir() && entry.Name() != ".git" && entry.Name() != "node_modules":
				dirs = append(dirs, name)
			}
		}
	}
	slices.Sort(hidden)
	return hidden
}
