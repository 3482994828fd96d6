package search

import (
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/protocol"
)

func TestGrepInACharset(t *testing.T) {
	fsys := files(map[string]string{"gbk": "a\nn \xca\xfd\xc1\xbf\n", "marked": "\ufeff数量\n"})
	marked := protocol.Match{Path: "marked", Line: 1, Text: "数量"}
	for _, c := range []struct {
		q       Query
		want    []protocol.Match
		assumed string
	}{
		{Query{Pattern: "数量", Charset: "gbk"}, []protocol.Match{{Path: "gbk", Line: 2, Text: "n 数量"}, marked}, ""},
		{Query{Pattern: "数量"}, []protocol.Match{marked}, "gbk"},
		{Query{Pattern: "n"}, []protocol.Match{{Path: "gbk", Line: 2, Text: "n ÊýÁ¿", Charset: "windows-1252"}}, "gbk"},
	} {
		assumed := ""
		c.q.OnAssumed = func(path string, _ textfile.Charset) { assumed = path }
		got, _, err := Grep(t.Context(), fsys, c.q)
		if !reflect.DeepEqual(got, c.want) || assumed != c.assumed {
			t.Errorf("%s in %q: %+v, %v, with an assumption about %q", c.q.Pattern, c.q.Charset, got, err, assumed)
		}
	}
}

func TestAGlobFollowsTheLinksThatItNames(t *testing.T) {
	fsys := fstest.MapFS{
		"packages/ui/b.md": {}, "packages/ui/deep/c.md": {},
		"ui":               {Data: []byte("packages/ui"), Mode: fs.ModeSymlink},
		"packages/ui/loop": {Data: []byte("."), Mode: fs.ModeSymlink},
		"broken":           {Data: []byte("absent"), Mode: fs.ModeSymlink},
	}
	for pattern, want := range map[string]string{
		"ui/*.md": "ui/b.md", "*/*.md": "ui/b.md", "ui/**/*.md": "ui/b.md ui/deep/c.md", "ui/loop/*.md": "ui/loop/b.md",
		"**/b.md": "packages/ui/b.md", "broken/*": "",
	} {
		if got, _, err := Glob(t.Context(), fsys, Query{Pattern: pattern}); strings.Join(got, " ") != want || err != nil {
			t.Errorf("%s: %q, %v; want %q", pattern, got, err, want)
		}
	}
}
