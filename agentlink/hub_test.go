package agentlink

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/relay"
)

func TestHubForgetsAProjectOnceTheServerHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		server, err := relay.Start(relay.Config{Listener: network.Listen()})
		if err != nil {
			t.Fatal(err)
		}
		defer server.Close()
		hub := NewHub(WithDialer(network.Dial))
		defer hub.Close()
		open := func(key string) *Client {
			pairing, mintErr := Mint(PairingConfig{URL: server.URL(), Key: key})
			client, err := hub.Open(pairing)
			if err := errors.Join(mintErr, err); err != nil {
				t.Fatal(err)
			}
			return client
		}
		expect := func(want int, when string) {
			t.Helper()
			hub.mu.Lock()
			defer hub.mu.Unlock()
			if len(hub.projects) != want {
				t.Errorf("%s: %d projects, want %d", when, len(hub.projects), want)
			}
		}

		for i := range 100 {
			open(fmt.Sprint("made-up-", i)).Close()
		}
		expect(0, "after keys that never sent anything")

		client := open(server.Key())
		time.Sleep(time.Second)
		client.Close()
		time.Sleep(30 * time.Second)
		expect(1, "while the server still counts its messages")
		client = open(server.Key())
		time.Sleep(time.Hour)
		expect(1, "with a client")

		client.Close()
		before := hub.Usage()
		time.Sleep(time.Hour)
		expect(0, "long after the last client")
		if after := hub.Usage(); after != before || after.Messages == 0 {
			t.Errorf("the usage went from %+v to %+v", before, after)
		}
	})
}
