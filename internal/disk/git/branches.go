//go:build linux

package git

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
)

const (
	maxBranches = 1000     // of one repository; the rest are not looked at
	maxObject   = 16 << 20 // a commit, a tree or a held file
)

var packedBranch = lazy.Regexp(`(?m)^([0-9a-f]{40,64}) (refs/heads/.*)$`)

// Branches returns the commits at the local branches of a workspace's repositories, by
// common git directory. Remote branches are left out: anyone may have pushed those.
func Branches(layout Layout) map[string][]string {
	h := openLayout(layout)
	defer h.close()
	branches := map[string][]string{}
	repos, _ := h.findRepositories(func(string) bool { return false })
	for _, repo := range repos {
		name, _ := h.inWorkspace(repo.commonDir)
		commits := append(branches[name], repo.branches(h)...)
		slices.Sort(commits)
		branches[name] = slices.Compact(commits)
	}
	return branches
}

func (r repository) branches(h *host) (commits []string) {
	byName := map[string]string{"HEAD": firstLine(h, r.gitDir+"/HEAD")}
	packed, _ := readUpTo(h, r.commonDir+"/packed-refs", maxReflog)
	for _, ref := range packedBranch().FindAllSubmatch(packed, maxBranches) {
		byName[r.commonDir+"/"+string(ref[2])] = string(ref[1])
	}
	_ = fs.WalkDir(h, r.commonDir+"/refs/heads", func(name string, _ fs.DirEntry, _ error) error {
		if len(byName) > 2*maxBranches {
			return fs.SkipAll
		}
		byName[name] = firstLine(h, name)
		return nil
	})
	for _, commit := range byName {
		if commitName().MatchString(commit) {
			commits = append(commits, commit)
		}
	}
	return commits
}

// VersionsIn returns the versions that a file has in some commits of a repository. The
// agent can replace objects, so each is checked against its name, and a commit that
// cannot be followed that way is left out.
func VersionsIn(ctx context.Context, layout Layout, commonDir string, commits []string, name string) []Version {
	h := openLayout(layout)
	defer h.close()
	dir := layout.onHost(commonDir)
	borrowed, err := borrow(h, repository{gitDir: dir, commonDir: dir})
	if err != nil {
		return nil
	}
	defer os.RemoveAll(borrowed.dir)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd := borrowed.command(ctx, "cat-file", "--batch")
	requests, errRequests := cmd.StdinPipe()
	answers, errAnswers := cmd.StdoutPipe()
	if errRequests != nil || errAnswers != nil || cmd.Start() != nil {
		return nil
	}
	objects := objectReader{requests, bufio.NewReader(answers), map[string]bool{}}
	var versions []Version
	for _, commit := range commits {
		version, err := objects.versionIn(commit, name)
		if err == nil && !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
		if err != nil && !errors.Is(err, errNoVersion) {
			break
		}
	}
	stop()
	_ = cmd.Wait() // it has been killed
	return versions
}

// errNoVersion means that one commit gives no new version, and that the next may.
var errNoVersion = errors.New("the object is missing, forged or already read")

// objectReader talks to git cat-file --batch.
type objectReader struct {
	requests io.Writer
	answers  *bufio.Reader
	// visited holds the trees that have been followed, each with its depth.
	visited map[string]bool
}

func (r objectReader) versionIn(commit, name string) (Version, error) {
	content, err := r.read("commit", commit)
	if err != nil {
		return Version{}, err
	}
	id, _, _ := strings.Cut(strings.TrimPrefix(content, "tree "), "\n")
	mode := treeMode
	for depth, part := range strings.Split(name, "/") {
		visit := fmt.Sprint(depth, id)
		if mode != treeMode || r.visited[visit] {
			return Version{}, errNoVersion
		}
		r.visited[visit] = true
		tree, err := r.read("tree", id)
		if err != nil {
			return Version{}, err
		}
		mode, id = findInTree(tree, part, len(id)/2)
		if mode == "" {
			return Version{}, nil
		}
	}
	if mode != "100644" && mode != "100755" {
		return Version{}, errNoVersion
	}
	content, err = r.read("blob", id)
	return Version{true, mode == "100755", content}, err
}

const treeMode = "40000"

// findInTree returns the mode and object of a name in a tree, or two empty strings.
func findInTree(tree, name string, idSize int) (mode, id string) {
	for {
		entry, rest, _ := strings.Cut(tree, "\x00")
		if len(rest) < idSize {
			return "", ""
		}
		mode, entryName, _ := strings.Cut(entry, " ")
		if entryName == name {
			return mode, hex.EncodeToString([]byte(rest[:idSize]))
		}
		tree = rest[idSize:]
	}
}

func (r objectReader) read(kind, id string) (string, error) {
	if !commitName().MatchString(id) {
		return "", errNoVersion
	}
	if _, err := fmt.Fprintln(r.requests, id); err != nil {
		return "", err
	}
	header, err := r.answers.ReadString('\n')
	if err != nil {
		return "", err
	}
	var size uint
	if _, err := fmt.Sscanf(header, "%s %s %d", new(string), new(string), &size); err != nil {
		return "", errNoVersion // git says "missing" in place of a kind and a size
	}
	if size > maxObject {
		return "", fs.ErrInvalid
	}
	data := make([]byte, size+1) // a line break follows
	if _, err := io.ReadFull(r.answers, data); err != nil {
		return "", err
	}
	content := string(data[:size])
	if hex.EncodeToString([]byte(objectID(kind, content, len(id)/2))) != id {
		return "", errNoVersion
	}
	return content, nil
}
