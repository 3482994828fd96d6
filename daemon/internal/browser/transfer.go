//go:build linux

package browser

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
)

const (
	maxDownloads = 16 // that wait to be saved; the oldest is forgotten
	maxDownload  = 2 << 30
)

// A download waits in the sandbox's /tmp until the agent saves it, so no page can write to the workspace.
type download struct {
	id, name string
	state    cdpbrowser.DownloadProgressState
}

func (d *download) ended() bool { return d.state == "completed" || d.state == "canceled" }

func (b *browser) beginDownloadLocked(e cdpbrowser.EventDownloadWillBegin) {
	// The ID is the file's name.
	if e.GUID == "" || len(e.GUID) > maxID || strings.ContainsAny(e.GUID, "/.") {
		return
	}
	kept := b.downloads[max(0, len(b.downloads)-maxDownloads+1):]
	b.downloads = append(kept, &download{id: e.GUID, name: family.Cut(e.SuggestedFilename, maxTitle)})
}

func (b *browser) updateDownloadLocked(e cdpbrowser.EventDownloadProgress) {
	for _, d := range b.downloads {
		if d.id == e.GUID && len(e.State) <= maxID {
			d.state = e.State
		}
	}
}

// download saves the file that a click on the request's element brings, or else the oldest that waits.
func (a *action) download(ctx context.Context) error {
	b := a.browser
	name, err := a.family.config.Relative(a.Path)
	if err != nil {
		return err
	}
	if strings.HasSuffix(a.Path, "/") {
		return syscall.EISDIR
	}
	var earlier []*download
	if a.Ref != "" {
		b.locked(func() { earlier = slices.Clone(b.downloads) })
		if err := a.click(ctx); err != nil {
			return err
		}
	}
	var d *download
	began, err := b.await(ctx, loadPatience, func() bool {
		at := slices.IndexFunc(b.downloads, func(d *download) bool { return !slices.Contains(earlier, d) })
		if at >= 0 {
			d = b.downloads[at]
		}
		return d != nil
	})
	if !began {
		return cmp.Or[error](err, protocol.Errorf(protocol.NotFound, "no download has begun; give the ref of the "+
			"link or button that starts it, or if the server is slow, ask again without a ref"))
	}
	if _, err := b.await(ctx, forever, d.ended); err != nil {
		return err
	}
	err = protocol.Errorf(protocol.Unavailable, "the download of %q broke off; start it again", d.name)
	if b.holds(func() bool { return d.state == "completed" }) {
		err = a.save(d, name)
		if err != nil {
			return err // it can still be saved elsewhere
		}
	}
	b.locked(func() { b.downloads = slices.DeleteFunc(b.downloads, func(other *download) bool { return other == d }) })
	a.family.removeOwn(path.Join(downloadDir, d.id))
	return err
}

func (a *action) save(d *download, name string) error {
	tmp, err := a.family.openOwn("tmp")
	if err != nil {
		return err
	}
	defer tmp.Close()
	gone := protocol.Errorf(protocol.NotFound, "the download %q is no longer in the sandbox's /tmp; close the "+
		"browser, and fetch it again", d.name)
	// A command may have put a named pipe there.
	file, err := tmp.OpenFile(path.Join(downloadDir, d.id), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return gone
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return gone
	}
	if info.Size() > maxDownload {
		return protocol.Errorf(protocol.TooLarge, "%q has %d bytes and the limit is %d; move it from /tmp/%s with a "+
			"command", d.name, info.Size(), maxDownload, path.Join(downloadDir, d.id))
	}
	a.Result.Size = new(info.Size())
	content := io.LimitReader(file, info.Size())
	return a.Record(a.family.config.Workspace.Write(a.Label(), name, content, fsguard.WriteOptions{}))
}

// upload gives files to an input, to what a click on the element opens, or else to what has asked for them.
func (a *action) upload(ctx context.Context) error {
	var files []string
	for _, given := range a.Paths {
		name, err := a.readable(given)
		if err != nil {
			return family.Explain(&protocol.Request{Path: given}, err)
		}
		files = append(files, path.Join(a.box.Dir(), name))
	}
	input, err := a.fileInput(ctx)
	if err != nil {
		return err
	}
	a.browser.locked(func() { a.tab.chooser = 0 })
	return do(ctx, a.tab.session, dom.SetFileInputFiles,
		dom.SetFileInputFilesParams{Files: files, BackendNodeID: input})
}

// readable only makes for a clear error. The browser reads the file itself, through the rules.
func (a *action) readable(given string) (name string, err error) {
	name, err = a.family.config.Relative(given)
	if err != nil {
		return "", err
	}
	file, err := a.family.config.Workspace.Open(name)
	if err != nil {
		return "", err
	}
	return name, file.Close()
}

func (a *action) fileInput(ctx context.Context) (input cdp.BackendNodeID, err error) {
	if a.Ref != "" {
		r, err := a.apply(ctx, "isFileInput", arguments{})
		if err != nil {
			return 0, err
		}
		if r.Done {
			node, err := a.nodeOf(ctx, a.Ref)
			if err != nil {
				return 0, err
			}
			return node.BackendNodeID, nil
		}
		a.browser.locked(func() { a.tab.chooser = 0 })
		if err := a.click(ctx); err != nil {
			return 0, err
		}
	}
	asked, err := a.browser.await(ctx, requestPatience, func() bool {
		input = a.tab.chooser
		return input != 0
	})
	if err == nil && !asked {
		err = protocol.Errorf(protocol.NotFound,
			"the page has not asked for files; give the ref of a file input, or of the button that opens one")
	}
	return input, err
}
