//go:build linux

package local_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/daemon/local"
)

func TestMain(m *testing.M) {
	daemon.Init()
	os.Exit(m.Run())
}

func ExampleStart() {
	folder, _ := os.MkdirTemp("", "folder")
	defer os.RemoveAll(folder)
	state, _ := os.MkdirTemp("", "state")
	defer os.RemoveAll(state)

	ctx := context.Background()
	box, err := local.Start(ctx, daemon.Config{Folder: folder, StateDir: state})
	if err != nil {
		log.Fatal(err)
	}
	defer box.Close()
	exit, err := box.Exec(ctx, agentlink.Command{Cmd: "echo hello | tee greeting"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s%s %v\n", exit.Stdout, exit.Changes, exit.Changed)
	// Output:
	// hello
	// committed [greeting]
}
