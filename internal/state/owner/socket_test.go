//go:build linux

package owner

import (
	"encoding/gob"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/fsguard"
)

func TestAnOversizedCommandIsRefusedByBothEnds(t *testing.T) {
	req := Request{Verb: Apply, Selection: fsguard.Selection{Paths: []string{strings.Repeat("a", maxRequest)}}}
	client, server := net.Pipe()
	server.Close()
	if _, err := ask(t.Context(), client, req); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("sending: %v", err)
	}

	client, server = net.Pipe()
	defer server.Close()
	go func() { _ = gob.NewEncoder(client).Encode(req) }()
	if _, err := receive(t.Context(), server); err == nil {
		t.Error("it was received")
	}
}

func TestNeitherEndWaitsForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := net.Pipe()
		_, err := ask(t.Context(), client, Request{Verb: Status})
		if err == nil || !strings.Contains(err.Error(), "did not answer within") {
			t.Errorf("asking a daemon that hangs: %v", err)
		}

		_, server := net.Pipe()
		began := time.Now()
		if _, err := receive(t.Context(), server); err == nil || time.Since(began) != transferTimeout {
			t.Errorf("a silent client: %v after %v", err, time.Since(began))
		}
	})
}
