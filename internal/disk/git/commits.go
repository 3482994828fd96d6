//go:build linux

package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Walk names the commits that Tips lead to, and Known ones do not.
type Walk struct {
	// Dir is the git directory, in the workspace. It need not be in the folder yet.
	Dir string
	// Added has the host's path for each of its files that has yet to land.
	Added       map[string]string
	Tips, Known []string
	Limit       int
}

// Commits returns their ids and texts, the latest first. Each is checked against its id, and
// the list ends at one that cannot be read that way.
func (w Walk) Commits(ctx context.Context, layout Layout) (ids, texts []string) {
	h := openLayout(layout)
	defer h.close()
	dir := layout.onHost(w.Dir)
	borrowed, err := borrow(h, repository{gitDir: dir, commonDir: dir})
	if err != nil {
		return nil, nil
	}
	defer os.RemoveAll(borrowed.dir)
	if w.furnish(borrowed) != nil {
		return nil, nil
	}
	list := borrowed.command(ctx, "rev-list", "--date-order", fmt.Sprint("--max-count=", w.Limit),
		"--ignore-missing", "--stdin")
	list.Stdin = strings.NewReader(revisions("", w.Tips) + revisions("^", w.Known))
	listed, err := list.Output()
	if err != nil {
		return nil, nil
	}
	ids = strings.Fields(string(listed))
	texts = readCommits(borrowed.command(ctx, "cat-file", "--batch"), ids)
	return ids[:len(texts)], texts
}

// furnish adds what has yet to land to a borrowed repository.
func (w Walk) furnish(b borrowed) error {
	err := errors.Join(
		os.WriteFile(filepath.Join(b.dir, "HEAD"), []byte("ref: refs/heads/none\n"), 0o600),
		os.MkdirAll(filepath.Join(b.dir, "objects"), 0o700),
		os.MkdirAll(filepath.Join(b.dir, "refs"), 0o700),
		b.addObjects(w.Dir, w.Added))
	if shallow := w.Added[w.Dir+"/shallow"]; shallow != "" {
		link := filepath.Join(b.dir, "shallow")
		err = errors.Join(err, os.RemoveAll(link), os.Symlink(shallow, link))
	}
	return err
}

// addedDir is the second object directory of a borrowed repository, if it has one.
const addedDir = "added"

// addObjects lets git find the objects of gitDir that are among files, which maps paths of the workspace to the host's.
func (b borrowed) addObjects(gitDir string, files map[string]string) error {
	dir := filepath.Join(b.dir, addedDir)
	for name, place := range files {
		inner, isObject := strings.CutPrefix(name, gitDir+"/objects/")
		if !isObject || place == "" || strings.HasPrefix(inner, "info/") {
			continue
		}
		link := filepath.Join(dir, inner)
		if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
			return err
		}
		if err := os.Symlink(place, link); err != nil {
			return err
		}
	}
	return os.MkdirAll(dir, 0o700)
}

// revisions returns a line for each value that is an object's id.
func revisions(mark string, values []string) string {
	var lines strings.Builder
	for _, value := range values {
		if commitName().MatchString(value) {
			fmt.Fprintln(&lines, mark+value)
		}
	}
	return lines.String()
}

// readCommits asks a cat-file for commits, until one cannot be read.
func readCommits(cmd *exec.Cmd, ids []string) (texts []string) {
	requests, errRequests := cmd.StdinPipe()
	answers, errAnswers := cmd.StdoutPipe()
	if errRequests != nil || errAnswers != nil || cmd.Start() != nil {
		return nil
	}
	objects := objectReader{requests: requests, answers: bufio.NewReader(answers)}
	for _, id := range ids {
		text, err := objects.read("commit", id)
		if err != nil {
			break
		}
		texts = append(texts, text)
	}
	_ = cmd.Process.Kill() // it may be in the middle of an answer
	_ = cmd.Wait()
	return texts
}
