//go:build linux

package git

import (
	"bufio"
	"context"
	"os"
	"strings"
)

// CommitsIn returns the text of a commit, and of its ancestors for as long as follow accepts them, by id.
// Each is checked against its id, and one that cannot be read that way is left out.
func CommitsIn(
	ctx context.Context, layout Layout, commonDir, tip string, follow func(id string) bool,
) map[string]string {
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
	objects := objectReader{requests: requests, answers: bufio.NewReader(answers)}
	commits := map[string]string{}
	for next := []string{tip}; len(next) > 0; next = next[1:] {
		if commits[next[0]] != "" || !follow(next[0]) {
			continue
		}
		text, err := objects.read("commit", next[0])
		if err != nil {
			break
		}
		commits[next[0]] = text
		headers, _, _ := strings.Cut(text, "\n\n")
		for line := range strings.SplitSeq(headers, "\n") {
			if parent, ok := strings.CutPrefix(line, "parent "); ok {
				next = append(next, parent)
			}
		}
	}
	stop()
	_ = cmd.Wait() // it has been killed
	return commits
}
