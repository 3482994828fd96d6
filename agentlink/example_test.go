package agentlink_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

func ExampleConnect() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := agentlink.Connect(ctx, os.Getenv("TOWLINE_PAIRING"))
	if errors.Is(err, agentlink.ErrOffline) {
		fmt.Println("Start towline up, and try again.")
		return
	} else if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	source, err := client.ReadFile(ctx, "main.py")
	fmt.Println(len(source), err)
}

// A server mints a pairing for each user, and holds all the sessions in one hub.
func ExampleHub() {
	hub := agentlink.NewHub(agentlink.WithPlan(agentlink.ProPlan))
	defer hub.Close()

	pairing, err := agentlink.Mint(agentlink.PairingConfig{URL: os.Getenv("SUPABASE_URL"), Key: os.Getenv("SUPABASE_KEY")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("Run towline up --pair, and paste:", pairing)

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	client, err := hub.Connect(ctx, pairing, agentlink.WithWait())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.Session(), "is", client.State())
}

type emptyFolder struct{}

func (emptyFolder) Do(_ context.Context, req *protocol.Request) *protocol.Result {
	return protocol.Failure(req.ID, protocol.Errorf(protocol.NotFound, "%s does not exist", req.Path))
}

// Code that takes a client can be tested against a stand-in for the daemon.
func ExampleNewClient() {
	client := agentlink.NewClient(emptyFolder{})
	defer client.Close()

	result, err := client.Do(context.Background(), &protocol.Request{Type: protocol.OpRead, Path: "main.py"})
	fmt.Println(result.Error, errors.Is(err, os.ErrNotExist))
	// Output: not_found true
}
