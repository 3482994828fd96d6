package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/towline-dev/towline/protocol"
)

// guarded lists the file view.txt and refuses to open it, as the level view does.
type guarded struct{ fstest.MapFS }

func (g guarded) Open(name string) (fs.File, error) {
	switch name {
	case "view.txt":
		return nil, fs.ErrPermission
	case "now-a-pipe":
		return nil, syscall.EINVAL
	}
	return g.MapFS.Open(name)
}

func files(contents map[string]string) guarded {
	fsys := fstest.MapFS{}
	for name, content := range contents {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return guarded{fsys}
}

func project() guarded {
	fsys := files(map[string]string{
		".gitignore": "out/\n", ".git/config": "hit", "out/a.go": "hit", "view.txt": "hit", "a.swp": "hit", "binary": "hit\n\x00", "now-a-pipe": "hit",
		"a.go": "one\nhit (two)\nHIT", "src/b.go": "\ufeffhit\r\n", "src/deep/c.md": "\xff\xfeh\x00i\x00t\x00\xe9\x00", "src/latin": "hit\xe9",
	})
	fsys.MapFS["link"] = &fstest.MapFile{Data: []byte("a.go"), Mode: fs.ModeSymlink}
	return fsys
}

func TestGrep(t *testing.T) {
	for _, c := range []struct {
		q    Query
		want string
	}{
		{Query{Pattern: "^hit"}, "a.go:2:hit (two) src/b.go:1:hit src/deep/c.md:1:hité src/latin:1:hité"},
		{Query{Pattern: "^hit$", IgnoreCase: true}, "a.go:3:HIT src/b.go:1:hit"},
		{Query{Pattern: `t\r$`}, "src/b.go:1:hit"},
		{Query{Pattern: `^\w{4}\b`, Glob: "*.md"}, "src/deep/c.md:1:hité"},
		{Query{Pattern: `^[]\w[:digit:]-]{4}\Q\E$|t\W|\Q\w`, Dir: "src/deep"}, "src/deep/c.md:1:hité"},
		{Query{Pattern: `t\b|t\W|\\w`, Dir: "src/deep"}, ""},
		{Query{Pattern: "t (", Literal: true}, "a.go:2:hit (two)"},
		{Query{Pattern: "^hit$", Ignored: true, Binary: true}, "a.swp:1:hit binary:1:hit out/a.go:1:hit src/b.go:1:hit"},
		{Query{Pattern: "hit", Dir: "out"}, "out/a.go:1:hit"},
		{Query{Pattern: "hit", Dir: "src/b.go", Glob: "*.go"}, "src/b.go:1:hit"},
		{Query{Pattern: "hit", Glob: "src/*.{go,md}"}, "src/b.go:1:hit"},
		{Query{Pattern: "hit", Glob: "!src"}, "a.go:2:hit (two)"},
		{Query{Pattern: "hit", Limit: 1}, "a.go:2:hit (two) truncated"},
		{Query{Pattern: "two", Limit: 1}, "a.go:2:hit (two)"},
		{Query{Pattern: "absent"}, ""},
	} {
		c.q.GlobalIgnores = []byte("*.swp")
		matches, truncated, err := Grep(t.Context(), project(), c.q)
		var got []string
		for _, m := range matches {
			got = append(got, fmt.Sprintf("%s:%d:%s", m.Path, m.Line, m.Text))
		}
		if truncated {
			got = append(got, "truncated")
		}
		if strings.Join(got, " ") != c.want || matches == nil || err != nil {
			t.Errorf("%+v: %q, %v; want %q", c.q, got, err, c.want)
		}
	}
}

func TestGlob(t *testing.T) {
	for _, c := range []struct {
		q    Query
		want string
	}{
		{Query{Pattern: "*.go"}, "a.go src/b.go"},
		{Query{Pattern: "**/*.GO", IgnoreCase: true, Ignored: true}, "a.go out/a.go src/b.go"},
		{Query{Pattern: "./*.{go,txt}"}, "a.go view.txt"},
		{Query{Pattern: "/workspace/src/**"}, "src/b.go src/deep/c.md src/latin"},
		{Query{Pattern: "deep/*", Dir: "src"}, "src/deep/c.md"},
		{Query{Pattern: "*/"}, "src src/deep"},
		{Query{Pattern: "l*", Limit: 1}, "link truncated"},
	} {
		got, truncated, err := Glob(t.Context(), project(), c.q)
		if truncated {
			got = append(got, "truncated")
		}
		if strings.Join(got, " ") != c.want || err != nil {
			t.Errorf("%+v: %q, %v; want %q", c.q, got, err, c.want)
		}
	}
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		q    Query
		want error
	}{
		{Query{Pattern: "f("}, protocol.BadRequest}, {Query{Pattern: `a\nb`}, protocol.BadRequest}, {Query{Pattern: "a", Glob: "[a"}, protocol.BadRequest},
		{Query{Pattern: "a", Dir: "absent"}, fs.ErrNotExist}, {Query{Pattern: "a", Dir: "view.txt"}, fs.ErrPermission},
	} {
		if _, _, err := Grep(t.Context(), project(), c.q); !errors.Is(err, c.want) {
			t.Errorf("%+v: %v, want %v", c.q, err, c.want)
		}
	}
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Grep(canceled, project(), Query{Pattern: "a"}); !errors.Is(err, context.Canceled) {
		t.Errorf("a canceled search gave %v", err)
	}
}

func TestContextAcrossBuffers(t *testing.T) {
	lines := make([]string, 1500)
	for i := range lines {
		lines[i] = strconv.Itoa(i+1) + strings.Repeat(" ", 300)
	}
	fsys := files(map[string]string{"f": strings.Join(lines, "\n")})
	matches, _, err := Grep(t.Context(), fsys, Query{Pattern: `^\d*[01] `, Context: 12})
	if len(matches) != 300 || err != nil {
		t.Fatalf("%d matches, %v", len(matches), err)
	}
	for _, m := range matches {
		i := m.Line - 1
		if m.Text != lines[i] || !slices.Equal(m.Before, lines[max(i-12, 0):i]) || !slices.Equal(m.After, lines[i+1:min(i+13, len(lines))]) {
			t.Fatalf("line %d has the wrong text or context", m.Line)
		}
	}
	matches, truncated, _ := Grep(t.Context(), fsys, Query{Pattern: ".", Context: 100, Limit: 5000})
	if !truncated || len(matches) > maxResultSize/(100*300) {
		t.Errorf("%d matches with all their context would not fit in a message", len(matches))
	}
}

func TestMatchesFitOneMessageWhenEscaped(t *testing.T) {
	fsys := files(map[string]string{"f": strings.Repeat(strings.Repeat("\x01", 500)+"\n", 300)})
	matches, truncated, err := Grep(t.Context(), fsys, Query{Pattern: ".", Context: 100})
	if text, _ := json.Marshal(matches); !truncated || err != nil || len(text) > protocol.MaxMessage {
		t.Errorf("%d matches take %d bytes (truncated: %v, %v)", len(matches), len(text), truncated, err)
	}
}

func TestLongLines(t *testing.T) {
	filler := strings.Repeat("é", firstBuffer)
	fsys := files(map[string]string{"f": "a\n" + filler + "hit" + filler + "\nhit\n"})
	matches, _, err := Grep(t.Context(), fsys, Query{Pattern: "hit"})
	if len(matches) != 2 || err != nil || matches[0].Line != 2 || matches[1].Line != 3 {
		t.Fatalf("%.100v, %v", matches, err)
	}
	if text := matches[0].Text; strings.Trim(text, "…é") != "hit" || len(text) > maxLine+10 {
		t.Errorf("the long line came as %q", text)
	}
}

func TestLengthBoundsAResult(t *testing.T) {
	contents := map[string]string{}
	for i := range 500 {
		contents[fmt.Sprintf("file-%03d", i)] = strings.Repeat("\"hit\""+strings.Repeat("\u2028\u2029", 10)+"\n", 3)
	}
	for _, length := range []int64{1, 300, 4000} {
		matches, cut, err := Grep(t.Context(), files(contents), Query{Pattern: "hit", Context: 1, Length: length})
		encoded, _ := json.Marshal(matches)
		if err != nil || !cut || matches[0].Path != "file-000" || len(matches) > 1 && len(encoded) > int(length) || len(encoded) < int(length)/3 {
			t.Errorf("grep within %d gave %d matches in %d bytes, cut: %v, %v", length, len(matches), len(encoded), cut, err)
		}
		paths, cut, err := Glob(t.Context(), files(contents), Query{Pattern: "file-*", Length: length})
		encoded, _ = json.Marshal(paths)
		if err != nil || !cut || paths[0] != "file-000" || len(paths) > 1 && len(encoded) > int(length) || len(encoded) < int(length)/3 {
			t.Errorf("glob within %d gave %d paths in %d bytes, cut: %v, %v", length, len(paths), len(encoded), cut, err)
		}
	}
}

// panicking panics when the file of this name is opened.
type panicking struct {
	fs.FS
	name string
}

func (p panicking) Open(name string) (fs.File, error) {
	if name == p.name {
		panic("a fault")
	}
	return p.FS.Open(name)
}

func TestAPanicInGrepIsAnError(t *testing.T) {
	for _, name := range []string{"d", "d/f"} {
		fsys := panicking{files(map[string]string{"d/f": "x"}), name}
		_, _, err := Grep(t.Context(), fsys, Query{Dir: ".", Pattern: "x", Limit: 10})
		if err == nil || !strings.Contains(err.Error(), "a fault") {
			t.Errorf("a panic at %s gave %v", name, err)
		}
	}
}
