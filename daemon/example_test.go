//go:build linux

package daemon_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// scratch stands in for the owner's folder and state directory.
func scratch() (folder, state string, remove func()) {
	root, err := os.MkdirTemp("", "example")
	check(err)
	folder = filepath.Join(root, "folder")
	check(os.Mkdir(folder, 0o755))
	return folder, filepath.Join(root, "state"), func() { os.RemoveAll(root) }
}

func ExampleStart() {
	folder, state, remove := scratch()
	defer remove()

	// main has called daemon.Init.
	ctx := context.Background()
	d, err := daemon.Start(ctx, daemon.Config{Folder: folder, StateDir: state})
	check(err)
	defer d.Close()
	result := d.Do(ctx, &protocol.Request{Type: protocol.OpExec, ID: "1", Cmd: "touch notes"})
	fmt.Println(result.Changes, result.Changed)
	// Output: committed [notes]
}

func ExampleDaemon_Listen() {
	folder, state, remove := scratch()
	defer remove()
	server, err := relay.Start(relay.Config{Listen: "127.0.0.1:0"}) // in place of a Supabase project
	check(err)
	defer server.Close()
	pairing, err := agentlink.Mint(agentlink.PairingConfig{URL: server.URL(), Key: server.Key()})
	check(err)

	ctx := context.Background()
	d, err := daemon.Start(ctx, daemon.Config{Folder: folder, StateDir: state})
	check(err)
	defer d.Close()
	check(d.Listen(ctx, daemon.Link{Pairing: pairing}))

	agent, err := agentlink.Connect(ctx, pairing)
	check(err)
	defer agent.Close()
	fmt.Println(d.Status().Online, agent.State())
	// Output: true online
}

func ExampleDaemon_Apply() {
	folder, state, remove := scratch()
	defer remove()
	show := func() {
		files, _ := os.ReadDir(folder)
		fmt.Println(files)
	}

	ctx := context.Background()
	d, err := daemon.Start(ctx, daemon.Config{Folder: folder, StateDir: state, Commit: daemon.CommitReview})
	check(err)
	defer d.Close()
	check(d.Do(ctx, &protocol.Request{Type: protocol.OpExec, ID: "1", Cmd: "touch good bad"}).Err())
	show()

	changes, err := d.Workspace().Owner().Changes()
	check(err)
	check(d.Discard(fsguard.Under(changes, "bad")))
	_, err = d.Apply(fsguard.Under(changes, "good"))
	check(err)
	show()

	_, err = d.Undo(fsguard.Selection{}) // the latest commit
	check(err)
	show()
	// Output:
	// []
	// [- good]
	// []
}

func ExampleDaemon_Decide() {
	folder, state, remove := scratch()
	defer remove()

	ctx, asked := context.Background(), make(chan int64, 1)
	d, err := daemon.Start(ctx, daemon.Config{
		Folder: folder, StateDir: state, Approve: []daemon.ApprovalKind{daemon.ApproveCommands},
		OnEvent: func(event daemon.Event) {
			if event.Kind == daemon.EventApproval {
				asked <- event.Approval
			}
		},
	})
	check(err)
	defer d.Close()
	go func() {
		id := <-asked
		fmt.Println("the agent asks to run", d.Approvals()[0].Subject)
		check(d.Decide(id, daemon.Decision{Reason: "run the tests first"}))
	}()

	result := d.Do(ctx, &protocol.Request{Type: protocol.OpExec, ID: "1", Cmd: "git push"})
	fmt.Println(result.Error)
	// Output:
	// the agent asks to run git push
	// denied
}
