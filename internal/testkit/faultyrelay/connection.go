package faultyrelay

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const expiredText = "Token has expired 0 seconds ago"

// message is one WebSocket message, which the proxy passes on unchanged.
type message struct {
	opcode int
	data   []byte
}

// connection joins a client's socket to one with the relay.
type connection struct {
	relay           *Relay
	version         phoenix.Version
	client, server  *websocket.Conn
	silent, expired atomic.Bool

	clientMu sync.Mutex        // orders the writes to client
	serverMu sync.Mutex        // orders the writes to server, and guards joins
	joins    map[string]string // the latest join's ref, by topic
}

func (c *connection) read(from *websocket.Conn) (message, phoenix.Frame, error) {
	opcode, data, err := from.ReadMessage()
	// A frame that cannot be decoded has no event, and so is passed on.
	frame, _ := phoenix.Decode(c.version, opcode == websocket.BinaryMessage, data)
	return message{opcode, data}, frame, err
}

// copyUp passes the client's frames to the relay, until the client has gone.
func (c *connection) copyUp() {
	defer c.server.Close()
	for {
		m, frame, err := c.read(c.client)
		if err != nil {
			return
		}
		if c.silent.Load() || c.refuseJoin(frame) {
			continue
		}
		c.serverMu.Lock()
		switch frame.Event {
		case phoenix.EventJoin:
			c.joins[frame.Topic] = frame.Ref
		case phoenix.EventLeave:
			delete(c.joins, frame.Topic)
		}
		_ = c.server.WriteMessage(m.opcode, m.data) // copyDown notices a relay that has gone
		c.serverMu.Unlock()
	}
}

// refuseJoin reports whether frame was a join, and the proxy has refused it.
func (c *connection) refuseJoin(frame phoenix.Frame) bool {
	if frame.Event != phoenix.EventJoin {
		return false
	}
	reason := "InvalidJWTToken: " + expiredText
	if !c.expired.Load() {
		reason = c.relay.nextRefusal()
	}
	if reason == "" {
		return false
	}
	reply := phoenix.Reply{Status: "error", Response: phoenix.Marshal(map[string]string{"reason": reason})}
	c.send(c.textMessage(frame.Ref, frame.Topic, phoenix.EventReply, reply))
	return true
}

// copyDown passes the relay's frames to the client, until the relay has gone.
func (c *connection) copyDown() {
	for {
		m, frame, err := c.read(c.server)
		if err != nil {
			c.passClose(err)
			return
		}
		faults := c.relay.currentFaults()
		if faults != nil && frame.Event == phoenix.EventBroadcast {
			faults.deliver(c, m, frame)
		} else {
			c.send(m)
		}
	}
}

// passClose ends the client's socket as the relay ended its own.
func (c *connection) passClose(why error) {
	if c.silent.Load() {
		return
	}
	closed, isClose := errors.AsType[*websocket.CloseError](why)
	if isClose && closed.Code != websocket.CloseAbnormalClosure {
		c.send(message{websocket.CloseMessage, websocket.FormatCloseMessage(closed.Code, "")})
	}
	_ = c.client.Close()
}

// send never blocks, since the client's socket is a spool.
func (c *connection) send(m message) {
	c.clientMu.Lock()
	defer c.clientMu.Unlock()
	if !c.silent.Load() {
		_ = c.client.WriteMessage(m.opcode, m.data) // copyUp notices a client that has gone
	}
}

func (c *connection) abort() {
	_ = c.client.NetConn().(*phoenix.Spool).Conn.Close()
	_ = c.server.Close()
}

// closeChannels tells the client why, and leaves in its name, so that the relay sends the close.
func (c *connection) closeChannels(reason string) {
	c.serverMu.Lock()
	defer c.serverMu.Unlock()
	for topic, ref := range c.joins {
		leave := c.textMessage(ref, topic, phoenix.EventLeave, phoenix.Empty)
		name := strings.TrimPrefix(topic, phoenix.TopicPrefix)
		notice := phoenix.System{Extension: "system", Status: "error", Message: reason, Channel: name}
		c.send(c.textMessage(ref, topic, phoenix.EventSystem, notice))
		_ = c.server.WriteMessage(leave.opcode, leave.data)
	}
	clear(c.joins)
}

// textMessage returns a frame that carries a join's ref as both of its refs.
func (c *connection) textMessage(ref, topic, event string, payload any) message {
	var frame any = []any{ref, ref, topic, event, payload}
	if c.version == phoenix.V1 {
		frame = map[string]any{"join_ref": ref, "ref": ref, "topic": topic, "event": event, "payload": payload}
	}
	return message{websocket.TextMessage, phoenix.Marshal(frame)}
}
