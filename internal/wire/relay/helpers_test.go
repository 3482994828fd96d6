package relay

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/testkit/memnet"
	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// world is a relay on a simulated clock, spoken to without our own client.
type world struct {
	*testing.T
	*Relay
	network *memnet.Network
}

func simulate(t *testing.T, config Config, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		config.Listener = network.Listen()
		test(&world{t, start(t, config), network})
	})
}

func start(t *testing.T, config Config) *Relay {
	r, err := Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// upgrade returns a connection, or the status and body of the refusal.
func (w *world) upgrade(query string) (*websocket.Conn, string) {
	dialer := websocket.Dialer{NetDialContext: w.network.Dial}
	ws, response, err := dialer.Dial("ws://localhost/realtime/v1/websocket?"+query, nil)
	if response == nil {
		w.Fatal(err)
	}
	body, _ := io.ReadAll(response.Body)
	return ws, fmt.Sprint(response.StatusCode, " ", string(body))
}

// rawClient keeps every frame that it gets, and then the reason for the socket's end.
type rawClient struct {
	w     *world
	ws    *websocket.Conn
	inbox chan string
}

func (w *world) connect(version phoenix.Version) *rawClient {
	ws, answer := w.upgrade("apikey=" + w.Key() + "&vsn=" + string(version))
	if ws == nil {
		w.Fatal(answer)
	}
	c := &rawClient{w, ws, make(chan string, 10_000)}
	go func() {
		defer func() { _ = ws.Close() }()
		for {
			_, data, err := ws.ReadMessage()
			if err != nil {
				c.inbox <- err.Error()
				return
			}
			c.inbox <- string(data)
		}
	}()
	return c
}

// member returns a client that has joined "realtime:r".
func (w *world) member(config string) *rawClient {
	c := w.connect(phoenix.V2)
	c.send(`["1","1","realtime:r","phx_join",{"config":` + config + `}]`)
	c.expect(`"status":"ok"`)
	return c
}

// send writes a binary frame if data starts with a control byte, and text otherwise.
func (c *rawClient) send(data string) {
	opcode := websocket.TextMessage
	if data != "" && data[0] < ' ' {
		opcode = websocket.BinaryMessage
	}
	_ = c.ws.WriteMessage(opcode, []byte(data))
}

func (c *rawClient) broadcast(payload string) {
	c.send("\x03\x01\x01\x0a\x01\x00\x0012realtime:re" + payload)
}

func (c *rawClient) received() (frames []string) {
	for synctest.Wait(); len(c.inbox) > 0; {
		frames = append(frames, <-c.inbox)
	}
	return frames
}

// expect fails unless what has arrived is one frame for each part, holding it.
func (c *rawClient) expect(parts ...string) {
	c.w.Helper()
	frames := c.received()
	if len(frames) != len(parts) {
		c.w.Fatalf("got %.200q, want %q", frames, parts)
	}
	for i, part := range parts {
		if !strings.Contains(frames[i], part) {
			c.w.Fatalf("got %.200q, want %q", frames, parts)
		}
	}
}
