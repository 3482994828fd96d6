package realtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

const (
	joinTimeout  = 15 * time.Second
	tokenTimeout = 30 * time.Second
)

// join is one attempt to join a channel and, if it succeeds, the membership that follows.
type join struct {
	channel *Channel
	conn    *conn
	ref     string
	life    context.Context // ends with the join; its cause says why
	end     context.CancelCauseFunc

	accepted chan struct{} // closed by the socket's reader
	quota    Quota         // set before accepted is closed
	refused  atomic.Bool
	token    atomic.Value // the latest string sent
	since    time.Time    // when the join was accepted; the channel's goroutine owns it

	answered bool // the socket's reader owns it
}

func newJoin(ch *Channel, c *conn) *join {
	life, end := context.WithCancelCause(c.life)
	j := &join{channel: ch, conn: c, ref: c.nextRef(), life: life, end: end, accepted: make(chan struct{})}
	j.token.Store("")
	return j
}

// run joins, stays for as long as it can, and says why it could not stay longer.
func (j *join) run(ctx context.Context) error {
	stopWatching := context.AfterFunc(ctx, func() { j.end(ErrClosed) })
	defer stopWatching()
	defer j.end(ErrNotJoined)
	config := j.channel.config

	var request phoenix.Join
	request.Config.Private = config.Private
	request.Config.Broadcast.Ack = true // or an oversize broadcast would vanish in silence
	if config.Token != nil {
		token, err := j.fetchToken()
		if err != nil {
			return err
		}
		request.AccessToken = token
		j.token.Store(token)
	}

	detach := j.conn.attach(j.channel.topic, j)
	defer detach()
	j.push(j.ref, phoenix.EventJoin, request)
	accepted := j.awaitAnswer()
	if accepted {
		j.since = time.Now()
		newSocket := !j.conn.everJoined.Swap(true)
		j.channel.report(State{
			Joined: true, NewSocket: newSocket, Binary: j.conn.Version == phoenix.V2, Quota: j.quota,
		})
		j.stay()
	}
	if context.Cause(j.life) == errSocketExpired {
		j.refused.Store(false) // the channel was not at fault, and need not be kept from the others
		j.conn.end(errSocketExpired)
		j.conn.Abort()
	} else if !j.refused.Load() {
		j.push(j.conn.nextRef(), phoenix.EventLeave, phoenix.Empty)
	}
	return context.Cause(j.life)
}

// awaitAnswer reports whether the join was accepted. The server takes a
// socket's joins in turn and spends 5 seconds on each refusal, so the deadline
// holds only while it answers none of them.
func (j *join) awaitAnswer() bool {
	for {
		before := j.conn.joinReplies.Load()
		select {
		case <-j.accepted:
			return true
		case <-j.life.Done():
			return false
		case <-time.After(joinTimeout):
			if j.conn.joinReplies.Load() == before {
				j.end(j.conn.dialer.unreachable(errors.New("the join got no answer")))
			}
		}
	}
}

// stay keeps the token current until the join ends.
func (j *join) stay() {
	if j.channel.config.Token == nil {
		<-j.life.Done()
		return
	}
	for {
		select {
		case <-j.life.Done():
			return
		case <-time.After(untilRenewal(j.currentToken())):
		}
		// After a failure the old token still serves, and the next try comes sooner.
		token, err := j.fetchToken()
		if err == nil && token != j.currentToken() {
			j.token.Store(token)
			j.push(j.conn.nextRef(), phoenix.EventAccessToken, phoenix.Token{AccessToken: token})
		}
	}
}

func (j *join) currentToken() string { return j.token.Load().(string) }

func (j *join) fetchToken() (string, error) {
	ctx, cancel := context.WithTimeout(j.life, tokenTimeout)
	defer cancel()
	token, err := j.channel.config.Token(ctx)
	switch {
	case j.life.Err() != nil:
		return "", context.Cause(j.life)
	case err != nil:
		return "", fmt.Errorf("%w: %w", ErrNoToken, err)
	case token == "" || len(token) > MaxToken:
		return "", fmt.Errorf("%w: the source gave an empty token, or one longer than 64 KiB", ErrNoToken)
	}
	return token, nil
}

func (j *join) push(ref, event string, payload any) {
	frame := phoenix.Frame{
		JoinRef: j.ref, Ref: ref, Topic: j.channel.topic, Event: event, Payload: phoenix.Marshal(payload),
	}
	if err := j.conn.Write(frame); err != nil {
		j.conn.fail(err)
	}
}

// handle acts on one frame of the channel's topic, on the socket's reader.
// Frames of an earlier join of the topic can still arrive, and must not end this one.
func (j *join) handle(frame phoenix.Frame) {
	config := &j.channel.config
	switch {
	case frame.JoinRef != "" && frame.JoinRef != j.ref:
	case frame.Event == phoenix.EventReply:
		j.handleReply(frame)
	case frame.Event == phoenix.EventClose, frame.Event == phoenix.EventError:
		if frame.Ref == j.ref {
			j.end(channelError(""))
		}
	case !j.answered:
	case frame.Event == phoenix.EventBroadcast:
		j.conn.delivered = true
		if event, payload := frame.Broadcast(); config.OnMessage != nil && j.life.Err() == nil {
			config.OnMessage(Message{Event: event, Payload: payload, Binary: frame.Raw})
		}
	case frame.Event == phoenix.EventSystem:
		var notice phoenix.System
		err := json.Unmarshal(frame.Payload, &notice)
		if err == nil && notice.Status == "error" && notice.Extension == "system" {
			j.endFor(notice.Message)
		}
	}
}

func (j *join) handleReply(frame phoenix.Frame) {
	var reply phoenix.Reply
	if err := json.Unmarshal(frame.Payload, &reply); err != nil {
		return
	}
	switch {
	case frame.Ref == j.ref && !j.answered:
		j.answered = true
		j.conn.joinReplies.Add(1)
		if reply.Status != "ok" {
			j.refused.Store(true)
			j.endFor(reply.Reason())
			return
		}
		var response phoenix.Joined
		err := json.Unmarshal(reply.Response, &response)
		if err == nil && response.Limits != nil {
			j.quota = Quota{true, max(response.Limits.MessagesPerSecond, 0), max(response.Limits.MaxPayload, 0)}
		}
		j.channel.current.Store(j) // here, so that the first delivery can be answered
		close(j.accepted)
	case !j.answered || reply.Status == "ok":
	case strings.Contains(reply.Reason(), "payload_size_exceeded"):
		j.object(ErrPayloadTooLarge)
	case reply.Reason() == "unmatched topic":
		j.endFor(reply.Reason()) // the server lost the channel, and the close never came
	}
}

// usesSocketToken reports whether the server judges this join by the token that opened the socket.
func (j *join) usesSocketToken() bool {
	token := j.currentToken()
	return token == "" || strings.HasPrefix(token, "sb_")
}

func (j *join) endFor(reason string) {
	if j.usesSocketToken() && strings.Contains(reason, "Token has expired") {
		j.end(errSocketExpired)
		return
	}
	err := channelError(reason, j.conn.dialer.Key, j.currentToken())
	if errors.Is(err, ErrTooManyMessages) {
		j.object(err)
	}
	j.end(err)
}

func (j *join) object(err error) {
	if notify := j.channel.config.OnObjection; notify != nil {
		notify(err)
	}
}
