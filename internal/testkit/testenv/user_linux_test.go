package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUserIsOrdinaryAndOpensFUSE(t *testing.T) {
	if IsRerun() {
		if os.Geteuid() == 0 {
			t.Fatal("the rerun is root")
		}
		must(t, os.WriteFile(filepath.Join(t.TempDir(), "file"), nil, 0o600))
		device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
		must(t, err)
		device.Close()
		return
	}
	u := NewUser(t)
	u.Rerun(t, "^TestUserIsOrdinaryAndOpensFUSE$")
	output, err := u.Command("sh", "-c", "pwd; id -G; grep CapEff /proc/self/status").CombinedOutput()
	want := u.Home + " 65534 CapEff: 0000000000000000"
	if err != nil || strings.Join(strings.Fields(string(output)), " ") != want {
		t.Fatalf("got %q, %v; want %q", output, err, want)
	}
}
