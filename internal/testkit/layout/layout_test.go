package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const module = "github.com/towline-dev/towline/"

// floors lists the folders from the top down. A package may import those of its
// own floor and of the floors below.
var floors = []string{
	"internal/testkit", // first, so that only tests can import it
	"examples",
	"cmd",
	"api",
	"daemon",
	"internal/state",
	"agentlink",
	"fsguard",
	"runtime",
	"internal/wire",
	"internal/disk",
	"internal/text",
	"protocol",
	"internal/ops",
	"internal/lazy",
}

// walls are imports that run downward and are still not allowed, directly or
// through other packages.
var walls = []struct {
	from string
	to   []string
	why  string
}{
	{"agentlink", []string{"fsguard", "runtime"}, "the agent's side builds on every system, with no FUSE or sandbox"},
	{"fsguard", []string{"runtime", "internal/ops", "internal/wire", "protocol"}, "the workspace knows no requests"},
	{"runtime", []string{"internal/ops", "protocol"}, "the sandbox knows no requests"},
	{
		"internal/wire/link", []string{"internal/wire/realtime", "internal/wire/channel"},
		"the link carries bytes over any path",
	},
}

func within(pkg, folder string) bool {
	return pkg == folder || strings.HasPrefix(pkg, folder+"/")
}

func floorOf(pkg string) int {
	return slices.IndexFunc(floors, func(floor string) bool { return within(pkg, floor) })
}

// readImports maps each package to those of this module that it imports. It reads
// the files of every operating system, and no tests.
func readImports(t *testing.T) map[string][]string {
	root, err := testenv.Root()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	err = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if file != root && entry.IsDir() && (name[0] == '.' || name == "testdata" || name == "node_modules") {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := path.Dir(filepath.ToSlash(file[len(root)+1:]))
		found := imports[pkg]
		for _, spec := range parsed.Imports {
			full, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			imported, ours := strings.CutPrefix(full, module)
			if ours && !slices.Contains(found, imported) {
				found = append(found, imported)
			}
		}
		imports[pkg] = found
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(imports["daemon"]) == 0 {
		t.Fatalf("found no imports of the daemon under %s", root)
	}
	return imports
}

func TestImportsRunDownTheFloors(t *testing.T) {
	for pkg, imported := range readImports(t) {
		if floorOf(pkg) < 0 {
			t.Errorf("%s is on no floor; move it, or add its folder here and to docs/architecture.md", pkg)
		}
		for _, other := range imported {
			if floorOf(other) < floorOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, other)
			}
		}
	}
}

func TestNoImportCrossesAWall(t *testing.T) {
	imports := readImports(t)
	for _, wall := range walls {
		// routes holds, for each package reached, the imports that lead to it.
		routes := map[string]string{}
		var queue []string
		for pkg := range imports {
			if within(pkg, wall.from) {
				routes[pkg] = pkg
				queue = append(queue, pkg)
			}
		}
		if len(queue) == 0 {
			t.Errorf("there is no package in %s", wall.from)
		}
		for ; len(queue) > 0; queue = queue[1:] {
			pkg := queue[0]
			if slices.ContainsFunc(wall.to, func(folder string) bool { return within(pkg, folder) }) {
				t.Errorf("%s, but %s", routes[pkg], wall.why)
				continue
			}
			for _, next := range imports[pkg] {
				if routes[next] == "" {
					routes[next] = routes[pkg] + " imports " + next
					queue = append(queue, next)
				}
			}
		}
	}
}
