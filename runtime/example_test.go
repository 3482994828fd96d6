//go:build linux

package runtime_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/runtime"
)

// Package daemon joins a sandbox to a workspace like this, and commits what each command wrote.
func ExampleStart() {
	folder, _ := os.MkdirTemp("", "folder")
	defer os.RemoveAll(folder)
	state, _ := os.MkdirTemp("", "state")
	defer os.RemoveAll(state)

	workspace, err := fsguard.Open(fsguard.Config{Folder: folder, StateDir: filepath.Join(state, "session"),
		HistoryDir: filepath.Join(state, "history")})
	if err != nil {
		log.Fatal(err)
	}
	defer workspace.Close()

	// main has called runtime.Init.
	ctx := context.Background()
	sandbox, err := runtime.Start(ctx, runtime.Config{Folder: folder, StateDir: filepath.Join(state, "sandbox"),
		ServeMount: workspace.Serve})
	if err != nil {
		log.Fatal(err)
	}
	defer sandbox.Close()

	output := sandbox.NewOutput(false)
	defer output.Release()
	exit, err := sandbox.Exec(ctx, runtime.Command{Script: "echo hello; exit 3", Output: output})
	fmt.Printf("%s%d %v\n", output.View(1024).Stdout, exit.Code, err)
	// Output:
	// hello
	// 3 <nil>
}
