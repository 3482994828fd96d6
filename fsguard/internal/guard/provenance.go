//go:build linux

package guard

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/disk/statefile"
)

const (
	provenanceVersion = 1
	// maxNoted bounds the versions that are remembered. The oldest go first.
	maxNoted = 4096
	// lookupPatience bounds git's search for one file. What it has not found by then is held.
	lookupPatience = 5 * time.Second
	// branchesKeep spares review mode, in which nothing is committed, a look for every request.
	branchesKeep = time.Second
)

// provenanceRecord is the evidence of what is the owner's own, kept for all of a folder's sessions.
type provenanceRecord struct {
	Version int `json:"version"`
	// Branches has each repository's commits from before any agent changed the folder.
	Branches map[string][]string `json:"branches,omitempty"`
	// Noted has a digest of each held file that the folder had when a checkout replaced it.
	Noted []string `json:"noted,omitempty"`
}

// provenance implements [git.Provenance]. If it fails to read or write its record,
// changes are only held that could have landed.
type provenance struct {
	layout git.Layout
	file   string
	warn   func(string)

	// sealed is set once an agent has changed the folder, and so perhaps its branches.
	sealed   bool
	updated  time.Time
	record   provenanceRecord
	versions map[[2]string][]git.Version
}

// update reads the owner's branches again, as long as unchanged says that they are the owner's.
func (p *provenance) update(unchanged func() bool) {
	if p.sealed || time.Since(p.updated) < branchesKeep {
		return
	}
	p.updated = time.Now()
	var branches map[string][]string
	if unchanged() {
		branches = git.Branches(p.layout)
	}
	// Another session may have made the first commit meanwhile.
	p.sealed = !unchanged()
	if p.sealed {
		p.load()
	} else if !maps.EqualFunc(branches, p.record.Branches, slices.Equal) {
		p.load()
		p.record.Branches = branches
		p.save()
	}
}

func (p *provenance) load() {
	var record provenanceRecord
	err := statefile.Load(p.file, provenanceVersion, &record)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.warn(fmt.Sprintf("A switch of branches that changes a held file will wait for you: %v.", err))
	}
	p.record, p.versions = record, nil
}

func (p *provenance) save() {
	p.record.Version = provenanceVersion
	_ = statefile.Save(p.file, p.record) // it still serves from memory, and a commit reports a full disk
}

func (p *provenance) Committed(repository, name string) []git.Version {
	key, commits := [2]string{repository, name}, p.record.Branches[repository]
	versions, known := p.versions[key]
	if known || len(commits) == 0 {
		return versions
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupPatience)
	defer cancel()
	if p.versions == nil {
		p.versions = map[[2]string][]git.Version{}
	}
	p.versions[key] = git.VersionsIn(ctx, p.layout, repository, commits, name)
	return p.versions[key]
}

func (p *provenance) Note(repository, name string, version git.Version) {
	if p.Noted(repository, name, version) {
		return
	}
	noted := append(p.record.Noted, digest(repository, name, version))
	p.record.Noted = noted[max(0, len(noted)-maxNoted):]
	p.save()
}

func (p *provenance) Noted(repository, name string, version git.Version) bool {
	return slices.Contains(p.record.Noted, digest(repository, name, version))
}

func digest(repository, name string, version git.Version) string {
	described := fmt.Appendf(nil, "%q %q %t %s", repository, name, version.Executable, version.Content)
	return fmt.Sprintf("%x", sha256.Sum256(described))
}
