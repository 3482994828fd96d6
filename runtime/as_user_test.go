//go:build linux

package runtime

import (
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// This file's name makes its tests the first, so that all the others run beside them.

func TestBwrapAsUser(t *testing.T) {
	testenv.NewUser(t).Rerun(t, "^Test(Bwrap|DockerNeedsAllowOther)$")
}

func TestDockerAsUser(t *testing.T) {
	user := testenv.NewUser(t)
	user.Docker(t)
	user.Rerun(t, "^TestDocker(|ContainerIsConfinedAndRemoved|KilledWhileStarting)$")
}

func TestDockerNeedsAllowOther(t *testing.T) {
	if !testenv.IsRerun() {
		t.Skip("runs only as the user that TestBwrapAsUser makes")
	}
	testenv.Need(t, "docker", "fusermount3")
	const fixAllowOther = "add the line user_allow_other to /etc/fuse.conf, " +
		"so that the Docker engine may enter the mount"
	// The user has no engine, and does not need one to be refused.
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/absent")
	f := newFixture(t, Config{Kind: Docker, Image: "any"})
	if _, err := Start(f.ctx(), f.config); err == nil || !strings.Contains(err.Error(), fixAllowOther) {
		t.Errorf("got %v", err)
	}
	if finding := Check(f.ctx(), f.config)[1]; finding.Fix != fixAllowOther {
		t.Errorf("found %+v", finding)
	}
}
