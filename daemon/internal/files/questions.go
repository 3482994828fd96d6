//go:build linux

package files

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/family"
)

// shownContent bounds the file content in an approval.
const shownContent = 64 << 10

func (f *Family) describeWrite(ctx context.Context, c *family.Call, q *approvals.Question) error {
	addMode(c, q)
	f.coverPath(c, q)
	if c.Upload == "" {
		start := c.Content[:min(len(c.Content), shownContent)]
		addContent(q, "content", string(start), int64(len(c.Content)))
		return nil
	}
	// The write must find the upload as it is shown here.
	return f.uploads.checked(ctx, c, func(file *os.File) (err error) {
		c.Shown, err = startOf(file, min(c.Size, shownContent))
		addContent(q, "content", c.Shown, c.Size)
		return err
	})
}

func (f *Family) describeEdit(_ context.Context, c *family.Call, q *approvals.Question) error {
	f.coverPath(c, q)
	addContent(q, "replace", c.Old, int64(len(c.Old)))
	addContent(q, "with", c.New, int64(len(c.New)))
	if c.All {
		q.Add("where", "everywhere in the file")
	}
	if c.Charset != "" {
		q.Add("charset", c.Charset)
	}
	return nil
}

func (f *Family) describeMkdir(_ context.Context, c *family.Call, q *approvals.Question) error {
	addMode(c, q)
	f.coverPath(c, q)
	return nil
}

func (f *Family) describeRemove(_ context.Context, c *family.Call, q *approvals.Question) error {
	if c.Recursive {
		q.Add("with", "all that it holds")
	}
	f.coverPath(c, q)
	return nil
}

func (f *Family) describeRename(_ context.Context, c *family.Call, q *approvals.Question) error {
	q.Subject = c.Path
	q.Add("to", c.To)
	f.addLinks(c, q)
	q.Covers("this same renaming")
	return nil
}

func (f *Family) describeUndo(_ context.Context, c *family.Call, q *approvals.Question) error {
	q.Add("commit", c.Commit)
	q.Add("task", c.Task)
	q.Add("only", c.Path)
	f.addLinks(c, q)
	q.Covers("every undo like it")
	return nil
}

func (f *Family) coverPath(c *family.Call, q *approvals.Question) {
	f.addLinks(c, q)
	q.Covers(c.Type + " on this path")
}

func addMode(c *family.Call, q *approvals.Question) {
	if c.Mode != 0 {
		q.Add("mode", fmt.Sprintf("%04o", c.Mode))
	}
}

// addContent shows even empty content, which erases what was there.
func addContent(q *approvals.Question, name, start string, size int64) {
	shown := strings.Clone(start[:min(len(start), shownContent)])
	q.Details = append(q.Details, approvals.Detail{Name: name, Value: shown})
	if size > shownContent {
		q.Add("not shown", fmt.Sprintf("%d more bytes", size-shownContent))
	}
}

// addLinks shows each symbolic link that the request's paths lead through, which
// would otherwise let a harmless name stand for another file.
func (f *Family) addLinks(c *family.Call, q *approvals.Question) {
	links := func() []string { return append(f.linksIn(c.Path), f.linksIn(c.To)...) }
	shown := links()
	for _, link := range shown {
		q.Add("link", link)
	}
	q.Outdated = func() bool { return !slices.Equal(shown, links()) }
}

func (f *Family) linksIn(given string) (links []string) {
	const mostFollowed = 40 // the kernel's limit
	rest, err := f.relative(given)
	at := "."
	for err == nil && rest != "" && len(links) < mostFollowed {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		name = path.Join(at, name)
		target, notLink := f.workspace.Readlink(name)
		if notLink != nil {
			at = name
			continue
		}
		links = append(links, name+" -> "+target)
		if path.IsAbs(target) {
			at = "."
			target, err = f.relative(target)
		}
		rest = target + "/" + rest
	}
	return links
}
