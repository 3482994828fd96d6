//go:build linux

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestAServiceKeepsTheVariablesThatItNeeds(t *testing.T) {
	m := newMachine(t)
	output, err := m.cmd(m.towline, "service", "install", "--env", "API_TOKEN").CombinedOutput()
	if err == nil {
		t.Fatal("a service was installed that could never start")
	}
	contains(t, string(output), "--env API_TOKEN", "not set")

	const token = "CANARY \"$x\" `y` \\\n'second line'"
	m.env = append(m.env, "API_TOKEN="+token, "https_proxy=http://me:CANARY@proxy.invalid", "UNRELATED=1")
	said := m.run(m.towline, "service", "install", "--env", "API_TOKEN")
	contains(t, said, "API_TOKEN", "https_proxy")
	unit, err := os.ReadFile(regexp.MustCompile(`Wrote (.*)`).FindStringSubmatch(said)[1])
	must(t, err)
	if strings.Contains(said+string(unit), "CANARY") {
		t.Errorf("a secret is in:\n%s%s", said, unit)
	}

	// Within double quotes, systemd reads the file as a shell does.
	file := string(regexp.MustCompile(`EnvironmentFile=(.*)`).FindSubmatch(unit)[1])
	got := m.run("env", "-i", "sh", "-c", `. "$0"; printf %s "$API_TOKEN|$https_proxy|$UNRELATED|"`, file)
	if want := token + "|http://me:CANARY@proxy.invalid||"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	m.run(m.towline, "service", "uninstall")
	if _, err := os.Stat(file); err == nil {
		t.Error("the variables outlast the service")
	}
}
