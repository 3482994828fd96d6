//go:build linux

package gateway

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/towline-dev/towline/internal/testkit/servers"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

func TestReplicasShareARateThroughRedis(t *testing.T) {
	server := servers.Redis(t)
	const rate = 10
	var replicas []*limits
	for range 3 {
		shared, err := openSharedRate(server.URL, zerolog.Nop())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { shared.close() })
		shared.patience = testenv.Patience // or a slow answer would pass for an outage
		replicas = append(replicas, &limits{rate: rate, inFlight: 1, shared: shared})
	}
	admitted := func(user string) (count int) {
		for i := range len(replicas) * rate {
			leave, err := replicas[i%len(replicas)].enter(user, false)
			if err == nil {
				count++
				leave()
			} else if !errors.Is(err, protocol.Busy) || !strings.Contains(err.Error(), "a second") {
				t.Fatal(err)
			}
		}
		return count
	}
	for _, user := range []string{"alice", "bob"} {
		began := time.Now()
		got := admitted(user)
		earned := int(time.Since(began).Seconds() * rate)
		if got < rate-1 || got > rate+earned {
			t.Errorf("%s got %d requests in, at %d a second and with %d earned meanwhile", user, got, rate, earned)
		}
	}
	server.Stop()
	if got := admitted("carol"); got != len(replicas)*rate {
		t.Errorf("without Redis, the replicas admitted %d requests", got)
	}
}

func TestABadRedisURLIsNotRepeated(t *testing.T) {
	_, err := openSharedRate("redis://:CANARY@host:port", zerolog.Nop())
	if err == nil || strings.Contains(err.Error(), "CANARY") {
		t.Errorf("got %v", err)
	}
}
