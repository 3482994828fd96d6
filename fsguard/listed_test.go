//go:build linux

package fsguard_test

import (
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
)

// A search opens files some time after it has listed them, and anything may have happened to them since.
func TestASearchOpensJustWhatAnyReadWould(t *testing.T) {
	content := files{"large": strings.Repeat("x", 100_000), "empty": ""}
	for _, name := range list("plain", "view", "hidden", "secrets/f", "linked", "edited", "removed", "gone/f",
		"now-a-link", "now-a-pipe", "now-a-directory", "swapped/f", "implied/f") {
		content[name] = "the owner's " + name
	}
	b := newBench(t, content, review, withRules("full-access", "view:view", "none:hidden", "none:secrets/"))
	b.run("echo agent > edited; echo agent > added; rm -r removed gone; echo agent > implied/f")
	b.owner(`ln -f hidden linked; ln -sf hidden now-a-link; rm -r now-a-pipe now-a-directory swapped implied
		mkfifo now-a-pipe; mkdir now-a-directory; ln -s secrets swapped; echo file > implied; echo new > gone/new`)

	outcome := func(file io.ReadCloser, err error) string {
		if err != nil {
			return err.Error()
		}
		defer file.Close()
		content, err := io.ReadAll(file)
		return fmt.Sprint(string(content), err)
	}
	fsys := b.FS().(interface {
		fs.FS
		OpenListed(string) (io.ReadCloser, error)
	})
	names := list("added", "absent", "implied", "gone/new", "../outside", "plain/f")
	for name := range content {
		names = append(names, name)
	}
	for _, name := range names {
		equal(t, name, outcome(fsys.OpenListed(name)), outcome(fsys.Open(name)))
	}
	equal(t, "a plain file", outcome(fsys.OpenListed("plain")), "the owner's plain<nil>")
}
