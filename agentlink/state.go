package agentlink

import "time"

// State says whether a client can reach its daemon.
type State string

// The states of a client.
const (
	// Connecting lasts until the first round trip works or fails.
	Connecting State = "connecting"
	// Online means that a round trip to the daemon worked, and none has failed since.
	Online State = "online"
	// Offline means that the server or the daemon has stopped answering. Calls wait.
	Offline State = "offline"
	Closed  State = "closed"
)

// Usage counts traffic through Realtime, the daemon's included. A direct path adds nothing to it.
type Usage struct {
	// Broadcasts counts what was sent and received.
	Broadcasts int64
	// Messages estimates what Supabase counts and bills: one for each broadcast,
	// and one for each subscriber that it reaches.
	Messages int64
	// Bytes counts the broadcasts' payloads.
	Bytes int64
	// RoundTrip is the link's recent round-trip time, or zero if unknown.
	RoundTrip time.Duration
}
