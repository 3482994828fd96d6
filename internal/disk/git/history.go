//go:build linux

package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"

	"github.com/towline-dev/towline/internal/lazy"
)

// HiddenInHistory lists the hidden paths whose content the agent could get from
// git: those in the index, or in any commit that a ref or reflog leads to. It
// takes as long as the history is, so bound it with ctx. complete is false if it
// gave up or could not read something; paths then holds what it found so far.
func HiddenInHistory(ctx context.Context, layout Layout, hidden func(string) bool) (paths []string, complete bool) {
	h := openLayout(layout)
	defer h.close()
	found, walked := map[string]bool{}, map[string]bool{}
	repos, complete := h.findRepositories(hidden)
	for _, repo := range repos {
		if ctx.Err() != nil {
			complete = false
			break
		}
		tracked, err := repo.hiddenTracked(h, hidden)
		for _, name := range tracked {
			found[name] = true
		}
		if !walked[repo.commonDir] {
			walked[repo.commonDir] = true
			worktree, _ := h.relative(repo.worktree)
			err = errors.Join(err, walkHistory(ctx, h, repo, func(name string) {
				name = path.Join(worktree, name)
				if hidden(name) {
					found[name] = true
				}
			}))
		}
		complete = complete && err == nil
	}
	return slices.Sorted(maps.Keys(found)), complete
}

// HistoryWarning puts the results of [HiddenInHistory] in a sentence that is safe
// to print, or returns "" if there is nothing to say.
func HistoryWarning(paths []string, complete bool) string {
	const found = "git history holds the content of hidden files, and the agent can read it there: "
	const fix = "; hide .git too, with --rule none:.git, or replace those secrets"
	switch {
	case len(paths) > 0 && complete:
		return found + quoteSome(paths) + fix
	case len(paths) > 0:
		return found + quoteSome(paths) + ", and perhaps others, since the search did not finish" + fix
	case !complete:
		return "the search of git history for hidden files did not finish; " +
			"the agent can read whatever was ever committed"
	}
	return ""
}

// walkHistory visits each path that a commit added or changed.
func walkHistory(ctx context.Context, h *host, repo repository, visit func(string)) error {
	borrowed, err := borrow(h, repo)
	if err != nil {
		return err
	}
	defer os.RemoveAll(borrowed.dir)
	commits := borrowed.command(ctx, "rev-list", "--all", "--reflog", "--ignore-missing", "--stdin")
	commits.Stdin = bytes.NewReader(reflogCommits(h, repo))
	changes := borrowed.command(ctx, "diff-tree", "--stdin", "--root", "-r", "-c", "-z",
		"--no-renames", "--no-commit-id", "--name-only")
	pipe, err := commits.StdoutPipe()
	if err != nil {
		return err
	}
	if err := commits.Start(); err != nil {
		return err
	}
	changes.Stdin = pipe
	output, err := changes.StdoutPipe()
	if err == nil {
		err = changes.Start()
	}
	// With our end closed, the first command ends if the second does.
	pipe.Close()
	if err != nil {
		return errors.Join(err, commits.Wait())
	}
	for reader := bufio.NewReader(output); ; {
		name, err := reader.ReadString(0)
		if err != nil {
			changesErr := changes.Wait()
			return errors.Join(changesErr, commits.Wait())
		}
		visit(name[:len(name)-1])
	}
}

// borrowed is a scratch git directory with a config of ours, in which git can safely
// read a repository's packs. Whoever borrows removes dir.
type borrowed struct{ program, dir string }

func borrow(h *host, repo repository) (borrowed, error) {
	program, err := findGit(h)
	if err != nil {
		return borrowed{}, err
	}
	dir, err := os.MkdirTemp("", "towline-history-")
	if err != nil {
		return borrowed{}, err
	}
	if err := borrowRepository(h, dir, repo); err != nil {
		return borrowed{}, errors.Join(err, os.RemoveAll(dir))
	}
	return borrowed{program, dir}, nil
}

func (b borrowed) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.program, args...)
	cmd.Dir = b.dir
	cmd.Env = []string{
		"GIT_DIR=" + b.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_NO_REPLACE_OBJECTS=1",
	}
	added := filepath.Join(b.dir, addedDir)
	if _, err := os.Stat(added); err == nil {
		cmd.Env = append(cmd.Env, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+added)
	}
	return cmd
}

// borrowRepository makes scratch a repository with the objects and refs of repo.
func borrowRepository(h *host, scratch string, repo repository) error {
	config := "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\n"
	settings := repo.settings(h)
	for key, known := range map[string]string{"objectformat": "sha256", "refstorage": "reftable"} {
		if lastValue(settings, "extensions."+key) == known {
			config += fmt.Sprintf("%s = %s\n", key, known)
		}
	}
	err := errors.Join(
		os.WriteFile(filepath.Join(scratch, "config"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(scratch, "HEAD"), []byte(firstLine(h, repo.gitDir+"/HEAD")+"\n"), 0o600))
	for _, name := range []string{"objects", "refs", "packed-refs", "reftable", "shallow", "worktrees"} {
		if target, resolveErr := h.resolve(path.Join(repo.commonDir, name)); resolveErr == nil {
			err = errors.Join(err, os.Symlink(target, filepath.Join(scratch, name)))
		}
	}
	return err
}

// reflogEntry starts with a ref's old and new value.
var reflogEntry = lazy.Regexp(`(?m)^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) `)

// reflogCommits lists what the reflogs name, one a line. Git would not read
// their directory through a link.
func reflogCommits(h *host, repo repository) (list []byte) {
	_ = fs.WalkDir(h, repo.commonDir+"/logs", func(name string, _ fs.DirEntry, _ error) error {
		content, _ := readSmall(h, name)
		for _, entry := range reflogEntry().FindAllSubmatch(content, -1) {
			list = fmt.Appendf(list, "%s\n%s\n", entry[1], entry[2])
		}
		return nil
	})
	return list
}

// findGit passes over the parts of PATH that the agent can write, such as an
// activated virtual environment in the folder.
func findGit(h *host) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		program, err := exec.LookPath(filepath.Join(dir, "git"))
		_, dirInside := h.relative(realPath(dir))
		_, inside := h.relative(realPath(program))
		if err == nil && filepath.IsAbs(dir) && !dirInside && !inside {
			return program, nil
		}
	}
	return "", exec.ErrNotFound
}
