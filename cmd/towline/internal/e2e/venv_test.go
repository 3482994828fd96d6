//go:build linux

package e2e

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// TestVirtualEnvironments runs pip and a console script on the other side from the
// one that installed them. Their launchers name the interpreter by an absolute path.
func TestVirtualEnvironments(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.env = append(m.env, "PATH=/usr/bin:/bin")
	wheel, err := os.Create(filepath.Join(m.folder, "where-1-py3-none-any.whl"))
	must(t, err)
	archive := zip.NewWriter(wheel)
	must(t, archive.AddFS(fstest.MapFS{
		"where.py":                           {Data: []byte("import sys\ndef main(): print(sys.prefix)\n")},
		"where-1.dist-info/METADATA":         {Data: []byte("Metadata-Version: 2.1\nName: where\nVersion: 1\n")},
		"where-1.dist-info/WHEEL":            {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")},
		"where-1.dist-info/entry_points.txt": {Data: []byte("[console_scripts]\nwhere = where:main\n")},
		"where-1.dist-info/RECORD":           {},
	}))
	must(t, archive.Close())
	must(t, wheel.Close())
	m.up()

	const install = "/bin/pip -qq --isolated install --no-index *.whl; "
	host := m.cmd("/usr/bin/python3", "-m", "venv", "host")
	must(t, host.Start())
	m.inSandbox("python3 -m venv sandbox", "")
	must(t, host.Wait())
	m.inSandbox("host"+install+"host/bin/where", m.folder+"/host")
	m.onHost("sandbox"+install+"sandbox/bin/where; host/bin/where", m.folder+"/sandbox "+m.folder+"/host")
	m.inSandbox("sandbox/bin/where", m.folder+"/sandbox")
}
