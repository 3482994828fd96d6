//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/servers"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// The benchmark's cluster suite is checked here, where its servers run already.
func theBenchmarkRuns(t *testing.T, e engines) {
	dir, err := testenv.Build("cmd/towline-bench")
	must(t, err)
	defer os.RemoveAll(dir)
	c := e.newCluster(t)
	cmd := exec.Command(filepath.Join(dir, "towline-bench"), "--only", "cluster", "--quick",
		"--bin", filepath.Dir(binary), "--database", c.database,
		"--blobs", "s3://"+servers.Bucket, "--s3-endpoint", e.s3.URL)
	cmd.Env = slices.Concat(os.Environ(), c.env)
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err != nil || !strings.Contains(string(output), "on another replica") {
		t.Fatalf("the suite did not reach its last row: %v", err)
	}
	if left := c.sql(`SELECT tablename::text FROM pg_tables WHERE tablename LIKE 'towline%'`); left != "" {
		t.Errorf("it left the table %s", left)
	}
}
