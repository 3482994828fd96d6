//go:build linux

package twin

import (
	"embed"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

const (
	// tools is where scripts/install-twin-tools puts what Debian lacks.
	tools = "/opt/towline-twin"

	// The test that runs as root hands these to its copy that runs as an ordinary user.
	binaryVariable = "TWIN_BINARY"
	imageVariable  = "TWIN_IMAGE"

	scenariosVariable = "TWIN_SCENARIOS"
	patienceVariable  = "TWIN_PATIENCE"
)

// testdata is embedded since the ordinary user may be unable to enter the checkout.
//
//go:embed testdata
var testdata embed.FS

func TestTwins(t *testing.T) {
	testenv.Need(t, "bwrap", "/usr/bin/git-lfs", "/usr/bin/cargo", "/usr/bin/mvn", "/usr/bin/make",
		tools+"/node/bin/pnpm", tools+"/python/bin/uv", tools+"/go/bin/go")
	binary := os.Getenv(binaryVariable)
	if binary == "" {
		dir, err := testenv.Build("cmd/towline")
		must(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		binary = filepath.Join(dir, "towline")
	}
	if os.Geteuid() == 0 {
		rerunAsUser(t, binary)
		return
	}
	for _, s := range readScenarios(t) {
		t.Run("bwrap/"+s.name, func(t *testing.T) {
			t.Parallel()
			compareTwins(t, s, binary, "")
		})
		if !s.docker {
			continue
		}
		t.Run("docker/"+s.name, func(t *testing.T) {
			t.Parallel()
			image := os.Getenv(imageVariable)
			if image == "" {
				testenv.Missing(t, "root, to start a private Docker engine")
			}
			compareTwins(t, s, binary, image)
		})
	}
}

func rerunAsUser(t *testing.T, binary string) {
	user := testenv.NewUser(t)
	user.Env = append(user.Env, binaryVariable+"="+binary,
		scenariosVariable+"="+os.Getenv(scenariosVariable), patienceVariable+"="+os.Getenv(patienceVariable))
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	if !strings.HasPrefix(subtests, "bwrap") {
		image := user.Docker(t)
		user.Env = append(user.Env, imageVariable+"="+image)
	}
	user.Rerun(t, "^TestTwins$/"+subtests)
}

func readScenarios(t *testing.T) []*scenario {
	dir, err := fs.Sub(testdata, "testdata/scenarios")
	must(t, err)
	if other := os.Getenv(scenariosVariable); other != "" {
		dir = os.DirFS(other)
	}
	names, err := fs.Glob(dir, "*.txtar")
	must(t, err)
	if len(names) == 0 {
		t.Fatal("found no scenario")
	}
	var scenarios []*scenario
	for _, name := range names {
		content, err := fs.ReadFile(dir, name)
		must(t, err)
		s, err := parseScenario(name, content)
		must(t, err)
		scenarios = append(scenarios, s)
	}
	return scenarios
}

// eventually repeats try until it succeeds, and fails the test with its last error if it never does.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	patience := testenv.Patience
	if value := os.Getenv(patienceVariable); value != "" {
		var err error
		patience, err = time.ParseDuration(value)
		must(t, err)
	}
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
