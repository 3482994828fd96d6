//go:build linux

package review

import (
	"bytes"
	"cmp"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
)

const (
	// leastLikeness is the share of their bytes that two files must have in common, as in git.
	leastLikeness = 0.5
	// commonLine is the number of deleted files beyond which a line tells nothing about any of them.
	commonLine = 50
)

// findRenames maps the index of each added file that was renamed to that of the deleted one.
func findRenames(files []File, nets map[string]fsguard.Net) map[int]int {
	type pair struct {
		added, deleted int
		likeness       float64
	}
	withLine := map[string]map[int]int{} // how often each deleted file has a line
	withContent := map[string][]int{}
	for i, file := range files {
		content := nets[file.Path].Before
		if file.Kind != fsguard.Deleted || len(content) == 0 {
			continue
		}
		withContent[string(content)] = append(withContent[string(content)], i)
		for line, times := range countLines(content) {
			if withLine[line] == nil {
				withLine[line] = map[int]int{}
			}
			withLine[line][i] = times
		}
	}
	var pairs []pair
	for i, file := range files {
		content := nets[file.Path].After
		if file.Kind != fsguard.Added || len(content) == 0 || len(withContent) == 0 {
			continue
		}
		shared := map[int]int{}
		for line, times := range countLines(content) {
			if len(withLine[line]) > commonLine {
				continue
			}
			for deleted, itsTimes := range withLine[line] {
				shared[deleted] += len(line) * min(times, itsTimes)
			}
		}
		copies := withContent[string(content)]
		for _, deleted := range copies[:min(len(copies), commonLine)] {
			shared[deleted] = len(content)
		}
		for deleted, size := range shared {
			old := files[deleted]
			likeness := float64(size) / float64(max(len(content), len(nets[old.Path].Before)))
			if likeness < leastLikeness || !mayBeOne(old, file) {
				continue
			}
			if path.Base(old.Path) == path.Base(file.Path) {
				likeness += 0.001 // only to settle ties
			}
			pairs = append(pairs, pair{i, deleted, likeness})
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int {
		return cmp.Or(cmp.Compare(b.likeness, a.likeness), a.added-b.added, a.deleted-b.deleted)
	})
	sourceOf, taken := map[int]int{}, map[int]bool{}
	for _, p := range pairs {
		if !taken[p.added] && !taken[p.deleted] {
			sourceOf[p.added] = p.deleted
			taken[p.added], taken[p.deleted] = true, true
		}
	}
	return sourceOf
}

// mayBeOne keeps apart what the owner decides on apart. A held file is always shown whole.
func mayBeOne(deleted, added File) bool {
	sameType := (deleted.OldMode^added.Mode)&unix.S_IFMT == 0
	return sameType && deleted.State == added.State && added.State != fsguard.Held && deleted.Clash+added.Clash == ""
}

func countLines(content []byte) map[string]int {
	counts := map[string]int{}
	for line := range bytes.Lines(content) {
		counts[string(line)]++
	}
	return counts
}
