//go:build linux

package agentlink_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/protocol"
)

func ExampleConnect() {
	owner, stop := localtest.Example(localtest.Files{"main.py": "import os"}) // in place of `towline up`
	defer stop()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := agentlink.Connect(ctx, owner.Pairing)
	if errors.Is(err, agentlink.ErrOffline) {
		fmt.Println("Start towline up, and try again.")
		return
	} else if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	source, err := client.ReadFile(ctx, "main.py")
	fmt.Println(string(source), err)
	// Output: import os <nil>
}

// A server mints a pairing for each user, who gives it to `towline up --pair`.
func ExampleMint() {
	pairing, err := agentlink.Mint(agentlink.PairingConfig{
		URL: "https://example.invalid", Key: "sb_publishable_example",
	})
	fmt.Println(strings.HasPrefix(pairing, "towline1_"), err)
	// Output: true <nil>
}

// One hub holds the sessions of all of a server's users.
func ExampleHub() {
	owner, stop := localtest.Example(nil) // in place of `towline up --pair`
	defer stop()

	hub := agentlink.NewHub(agentlink.WithPlan(agentlink.ProPlan))
	defer hub.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	client, err := hub.Connect(ctx, owner.Pairing, agentlink.WithWait())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.State(), client.Usage().Messages > 0, hub.Usage().Messages > 0)

	// When the user signs out:
	fmt.Println(client.Unpair(ctx))
	// Output:
	// online true true
	// <nil>
}

// A pairing names its server, so a service that takes pairings from its users
// decides in the dialer where they may lead.
func ExampleWithDialer() {
	hub := agentlink.NewHub(agentlink.WithDialer(func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, fmt.Errorf("%s is not on our list", address)
	}))
	defer hub.Close()

	pairing, err := agentlink.Mint(agentlink.PairingConfig{
		URL: "https://example.invalid", Key: "sb_publishable_example",
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = hub.Connect(context.Background(), pairing)
	fmt.Println(errors.Is(err, agentlink.ErrUnreachable))
	// Output: true
}

// Open returns at once, which suits a server that restarts while its users' machines sleep.
func ExampleHub_Open() {
	owner, stop := localtest.Example(nil) // in place of `towline up`
	defer stop()

	hub := agentlink.NewHub()
	defer hub.Close()
	client, err := hub.Open(owner.Pairing, agentlink.WithStateFunc(func(state agentlink.State, why error) {
		if state == agentlink.Offline {
			log.Println("the daemon is offline:", why)
		}
	}))
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println(client.WaitOnline(ctx), client.State())
	// Output: <nil> online
}

// A private channel admits only those whom the project's policy names.
func ExampleWithToken() {
	owner, stop := localtest.Example(nil, localtest.Private) // in place of `towline up --private`
	defer stop()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := agentlink.Connect(ctx, owner.Pairing)
	fmt.Println(errors.Is(err, agentlink.ErrRefused))

	currentToken := localtest.Token // in place of your own, which asks Supabase Auth
	client, err := agentlink.Connect(ctx, owner.Pairing, agentlink.WithToken(currentToken))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.State())
	// Output:
	// true
	// online
}

// A self-hosted server may have a certificate authority of its own.
func ExampleWithRootCAs() {
	owner, stop := localtest.Example(nil) // in place of `towline up`
	defer stop()
	front, pairing := owner.BehindTLS()
	defer front.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	roots := x509.NewCertPool()
	roots.AddCert(front.Certificate())
	client, err := agentlink.Connect(ctx, pairing, agentlink.WithRootCAs(roots))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.State())
	// Output: online
}

func ExampleWithPlain() {
	owner, stop := localtest.Example(localtest.Files{"main.py": "import os"},
		localtest.Plain) // in place of `towline up --plain`
	defer stop()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := agentlink.Connect(ctx, owner.Pairing, agentlink.WithPlain())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	source, err := client.ReadFile(ctx, "main.py")
	fmt.Println(string(source), err)
	// Output: import os <nil>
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
