package channel

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

func TestTextFormIsThatOfTheVectors(t *testing.T) {
	var vectors struct {
		Hello     string
		HelloText json.RawMessage `json:"hello_text"`
	}
	data, err := os.ReadFile("../link/testdata/vectors.json")
	if err == nil {
		err = json.Unmarshal(data, &vectors)
	}
	hello, _ := hex.DecodeString(vectors.Hello)
	if err != nil || len(hello) == 0 {
		t.Fatalf("the vectors have no hello: %v", err)
	}
	for _, text := range [][]byte{vectors.HelloText, appendText(nil, hello)} {
		if got := packetIn(realtime.Message{Event: sealedEvent, Payload: text}); !bytes.Equal(got, hello) {
			t.Errorf("%s was read as %x", text, got)
		}
	}
}

func FuzzTextForm(f *testing.F) {
	f.Add([]byte(`{"b":"AAEC"}`))
	f.Add([]byte(`{"b":[1,2]}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		packet := packetIn(realtime.Message{Event: sealedEvent, Payload: payload})
		again := packetIn(realtime.Message{Event: sealedEvent, Payload: appendText(nil, packet)})
		if len(payload) < link.MaxPayload/2 && !bytes.Equal(again, packet) {
			t.Errorf("%x came back as %x", packet, again)
		}
	})
}

func TestOneServersFloodStallsOtherSessionsForAMinuteAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := new(Budget)
		flooder, other := &account{Budget: budget}, &account{Budget: budget}
		for range 100_000 {
			flooder.Charge(2)
		}
		start := time.Now()
		other.Wait(t.Context(), 2)
		if waited := time.Since(start); waited < maxDebt-time.Second || waited > maxDebt+time.Second {
			t.Errorf("another session waited %v", waited)
		}
	})
}

func TestPlainRequestsAreDroppedUnreadBeyondTheirBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const fitting = 3
		arrived, finish := make(chan struct{}, 100), make(chan struct{})
		s := newPlainServer(newMembership(new(Budget)), Handlers{Plain: func(*protocol.Request) *protocol.Result {
			arrived <- struct{}{}
			<-finish
			return nil
		}})
		request := realtime.Message{Event: requestEvent, Payload: []byte(`{"type":"hello","id":"1"}`)}
		// The test holds most of the room itself, which spares it from filling all of it.
		s.bytes.Store(int64(maxPlainBytes - fitting*len(request.Payload)))
		for range 10 {
			s.receive(request)
		}
		close(finish)
		synctest.Wait()
		s.receive(request)
		synctest.Wait()
		if len(arrived) != fitting+1 {
			t.Errorf("%d requests were read; %d had room at first, and one came later", len(arrived), fitting)
		}
	})
}
