//go:build linux

package daemon_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/protocol"
)

func ExampleStart() {
	folder, _ := os.MkdirTemp("", "folder")
	defer os.RemoveAll(folder)
	state, _ := os.MkdirTemp("", "state")
	defer os.RemoveAll(state)

	// main has called daemon.Init. Listen would serve a pairing; Do needs none.
	ctx := context.Background()
	d, err := daemon.Start(ctx, daemon.Config{Folder: folder, StateDir: state, Review: true})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	result := d.Do(ctx, &protocol.Request{Type: protocol.OpExec, ID: "1", Cmd: "touch notes"})
	fmt.Println(result.Changes, result.Changed)
	// Output: pending [notes]
}
