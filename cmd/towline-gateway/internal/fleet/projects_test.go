//go:build linux

package fleet

import (
	"errors"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/protocol"
)

func TestAUserCannotFillTheHubWithProjects(t *testing.T) {
	f := open(t, Config{Dir: t.TempDir(), MaxSessions: 2})
	p, err := pairing.Parse(localtest.StartPaired(t, nil).Pairing)
	must(t, err)
	attachAndRelease := func(user, key string) error {
		p.Key = key
		record, err := f.Create(t.Context(), Record{Identity: Identity{User: user}, Pairing: p.Encode()}, nil)
		if err != nil {
			return err
		}
		return f.Release(t.Context(), record.ID)
	}
	good := p.Key
	must(t, attachAndRelease("alice", good))
	for _, key := range []string{"second", "third"} {
		err := attachAndRelease("alice", key)
		if dialled := errors.Is(err, agentlink.ErrRefused); dialled != (key == "second") {
			t.Fatalf("the %s key gave %v", key, err)
		}
	}
	wantCode(t, attachAndRelease("alice", "third"), protocol.Busy)
	must(t, attachAndRelease("alice", good))
	must(t, attachAndRelease("bob", good))
	f.sweep(time.Now().Add(2 * projectMemory))
	if err := attachAndRelease("alice", "third"); !errors.Is(err, agentlink.ErrRefused) {
		t.Errorf("later, the third key gave %v", err)
	}
}
