// Package recorded holds exchanges with the open-source Supabase Realtime server, version 2.129.8, on one node
// with the free plan's limits. The tests of the client and of the relay replay them.
package recorded

import (
	_ "embed"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

//go:embed testdata/realtime-server-frames.json
var recording []byte

// Step is one thing that happened: a frame, a close, a refused upgrade, or a note on what the recording leaves out.
type Step struct {
	From   string // "client" or "server"; empty for a note
	Socket string // its name ends in "_v1" where a scene mixes wire versions
	Millis int    `json:"ms"`

	Text   string
	Hex    string `json:"binary_hex"`
	Bytes  int    // of a binary frame whose trailing zeros are left out
	Closed string
	Status int `json:"http"`
	Body   string
	Note   string
}

// Scenes returns each exchange by its name.
func Scenes(t testing.TB) map[string][]Step {
	var file struct{ Scenes map[string][]Step }
	if err := json.Unmarshal(recording, &file); err != nil {
		t.Fatal(err)
	}
	return file.Scenes
}

// At returns the step's time from the start of its scene.
func (s Step) At() time.Duration { return time.Duration(s.Millis) * time.Millisecond }

// Frame returns the step's WebSocket message.
func (s Step) Frame() (opcode int, data []byte) {
	if s.Hex == "" {
		return websocket.TextMessage, []byte(s.Text)
	}
	data, _ = hex.DecodeString(s.Hex)
	return websocket.BinaryMessage, append(data, make([]byte, max(s.Bytes-len(data), 0))...)
}

// CloseCode returns the code with which the server closed the socket, or zero.
func (s Step) CloseCode() (code int) {
	_, _ = fmt.Sscanf(s.Closed, "websocket: close %d", &code)
	return code
}

// TextOnly reports whether a socket of the scene spoke wire version 1.0.0.
func TextOnly(scene []Step, socket string) bool {
	for _, step := range scene {
		if step.Socket == socket && step.Text != "" {
			return strings.HasPrefix(step.Text, "{")
		}
	}
	return false
}
