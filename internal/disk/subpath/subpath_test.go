package subpath

import "testing"

func TestWithin(t *testing.T) {
	for _, c := range []struct {
		path, dir string
		want      bool
	}{
		{"a/b", "a", true}, {"a", "a", true}, {"ab", "a", false}, {"a", "a/b", false}, {"a", ".", true},
		{"/a", "/", true}, {"/", "/", true}, {"/a", "", false}, {"", "", false}, {"", "/a", false},
	} {
		if got := Within(c.path, c.dir); got != c.want {
			t.Errorf("Within(%q, %q) = %v", c.path, c.dir, got)
		}
	}
}

func TestRelative(t *testing.T) {
	for _, c := range []struct{ path, dir, want string }{{"/a/b/c", "/a", "b/c"}, {"/a", "/a", "."}, {"/a", "/", "a"}, {"/ab", "/a", ""}} {
		if got, ok := Relative(c.path, c.dir); ok != (c.want != "") || ok && got != c.want {
			t.Errorf("Relative(%q, %q) = %q, %v", c.path, c.dir, got, ok)
		}
	}
}
