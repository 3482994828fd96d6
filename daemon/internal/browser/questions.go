//go:build linux

package browser

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/towline-dev/towline/daemon/internal/approvals"
	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// describe shows the owner the page and the element, since a ref alone tells them nothing.
func (f *Family) describe(_ context.Context, c *family.Call, q *approvals.Question) error {
	if c.Type == protocol.OpBrowserNavigate {
		q.Subject = completeURL(c.URL)
		q.Covers("this address")
		return nil
	}
	if err := checkLists(c); err != nil {
		return err
	}
	address, snapshot := f.showing(c.Tab)
	site := siteOf(address)
	q.Outdated = func() bool {
		now, _ := f.showing(c.Tab)
		return siteOf(now) != site
	}
	switch c.Type {
	case protocol.OpBrowserEvaluate, protocol.OpBrowserDownload, protocol.OpBrowserUpload:
		q.Add("site", site)
		for _, path := range c.Paths {
			q.Add("file", path)
		}
		q.Covers("exactly this, on this site")
	default:
		// Refs are never used twice, so "always" would mean nothing if it covered one.
		q.Subject = site
		q.Covers("this kind of action on this site")
	}
	q.Add("page", address)
	q.Add("element", lineOf(snapshot, c.Ref))
	q.Add("onto", lineOf(snapshot, c.To))
	q.Add("text", c.Text)
	q.Add("keys", c.Keys)
	q.Add("options", strings.Join(c.Values, ", "))
	if c.Submit {
		q.Add("then", "presses Enter")
	}
	if c.Type != protocol.OpBrowserEvaluate && c.Ref == "" && c.Keys == "" {
		q.Add("action", c.Subject())
	}
	return nil
}

// showing returns a tab's URL, and the latest snapshot.
func (f *Family) showing(name string) (address, snapshot string) {
	b := f.current()
	if b == nil {
		return blank, ""
	}
	t, _ := b.tabNamed(name)
	if t == nil {
		return blank, ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return t.url, b.shown
}

func siteOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return address
	}
	return parsed.Scheme + "://" + parsed.Host
}

// lineOf returns what a snapshot says of an element, or else just its ref.
func lineOf(snapshot, ref string) string {
	for line := range strings.Lines(snapshot) {
		if ref != "" && strings.Contains(line, "[ref="+ref+"]") {
			return family.Cut(strings.Trim(line, " -:\n"), maxTitle)
		}
	}
	return ref
}

// subject names a request's elements for the log. A field's content is left out, since it may be a password.
func (f *Family) subject(c *family.Call) string {
	_, snapshot := f.showing(c.Tab)
	refs := strings.Split(c.Subject(), " -> ")
	for i, ref := range refs {
		if ref != c.Ref && ref != c.To {
			continue
		}
		refs[i] = lineOf(snapshot, ref)
		// Only these are named by their text.
		role, _, _ := strings.Cut(refs[i], " ")
		if !slices.Contains([]string{"generic", "cell", "listitem", "paragraph"}, role) {
			refs[i] = strings.SplitAfter(refs[i], "[ref="+ref+"]")[0]
		}
	}
	return strings.Join(refs, " -> ")
}
