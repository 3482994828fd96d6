package agentlink

import "errors"

// The reasons why a daemon cannot be reached, for errors.Is. A failure that the
// daemon itself reports is a [*protocol.Error].
var (
	// ErrOffline means that the server was reached but the daemon did not answer.
	ErrOffline = errors.New("the daemon is offline")
	// ErrWrongSecret means that a daemon is there and does not hold the
	// pairing's secret, usually because its owner has revoked it.
	ErrWrongSecret = errors.New("the daemon does not accept the pairing's secret")
	// ErrRefused means that the Realtime server refused the API key or the token.
	ErrRefused = errors.New("the Realtime server refused access")
	// ErrUnreachable means that no connection to the Realtime server could be made.
	ErrUnreachable = errors.New("the Realtime server cannot be reached")
	// ErrClosed means that the client, or its hub, has been closed.
	ErrClosed = errors.New("the client is closed")
)
