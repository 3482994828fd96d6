//go:build linux

package git

import (
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// newHome gives the test a home directory with only a name and an email in it.
func newHome(t *testing.T) string {
	t.Helper()
	testenv.Need(t, "git", "bash")
	home := realPath(t.TempDir())
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "EMAIL" || name == "XDG_CONFIG_HOME" {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	write(t, home, ".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n[init]\ndefaultBranch = main\n"+
		"[protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n")
	return home
}

// newFolder returns a new directory in which script has run.
func newFolder(t *testing.T, script string) string {
	t.Helper()
	dir := filepath.Join(realPath(t.TempDir()), "folder")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	run(t, dir, script)
	return dir
}

func run(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = dir
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	name = filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func isSecret(name string) bool { return path.Base(name) == ".env" || path.Ext(name) == ".key" }

// endless is a file system whose files claim to be empty and never end, as some in /proc do.
type endless struct{ fstest.MapFS }

func (endless) Open(string) (fs.File, error) { panic("an empty file was opened") }

func TestAFileIsReadNoFurtherThanItsSize(t *testing.T) {
	if content, err := readSmall(endless{fstest.MapFS{"config": {}}}, "config"); err != nil || len(content) > 0 {
		t.Errorf("got %q, %v", content, err)
	}
}
