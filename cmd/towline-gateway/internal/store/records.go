package store

import (
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
)

// docs/gateway.md shows the layout of the state.
const (
	// Version is that of the format of every record but a session's.
	Version = 1
	// sessionVersion 2 added FromSnapshot and Restores, so a record of version 1 reads as it is.
	sessionVersion = 2
)

// SandboxPrefix begins the name of every sandbox's directory.
const SandboxPrefix = "box_"

// Identity is what sessions and archives have in common.
type Identity struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	User    string    `json:"user"`
	Name    string    `json:"name,omitzero"`
	Created time.Time `json:"created"`
	// Key is a hash of the caller and the Idempotency-Key that made it, if there
	// was one. Request is a hash of what they asked for.
	Key     string `json:"key,omitzero"`
	Request string `json:"request,omitzero"`
}

// Session is what is stored of a session.
type Session struct {
	Identity
	hosted.Policy
	// It started from one of these two, or empty.
	Codebase     string `json:"codebase,omitzero"`
	FromSnapshot string `json:"snapshot,omitzero"`
	// Restores are the latest that had an Idempotency-Key.
	Restores []Restore `json:"restores,omitzero"`
	// Managed means that an admin set its files or rules for another user.
	Managed bool `json:"managed,omitzero"`
	// A hosted session has a Sandbox, which names its directory, and an attached one a Pairing.
	Sandbox string `json:"sandbox,omitzero"`
	Pairing string `json:"pairing,omitzero"`
	Warm    bool   `json:"warm,omitzero"`

	State    State     `json:"state"`
	LastUsed time.Time `json:"last_used"`

	// The rest is for a cluster, where a hosted session has a Sandbox only while a replica has its files.

	// Fence is FirstFence at first, and rises whenever the session changes hands.
	Fence int64 `json:"-"`
	// Snapshot names the blob that the session was claimed with. Without one, it is empty.
	Snapshot string `json:"-"`
	// Rollbacks are the moments that the session has gone back to because a volume was lost, the latest first.
	Rollbacks []time.Time `json:"-"`
	// Untold is the earliest of them of which the agent has had no notice, or zero.
	Untold time.Time `json:"-"`
}

// rememberedRollbacks bounds [Session.Rollbacks].
const rememberedRollbacks = 16

// FirstFence is the fence of a session that has just been reserved.
const FirstFence = 1

// Kind is "hosted" or "attached".
func (s Session) Kind() string {
	if s.Pairing != "" {
		return "attached"
	}
	return "hosted"
}

// State says whether a session runs.
type State string

// The states.
const (
	Running State = "running"
	Idle    State = "idle"
	Paused  State = "paused"
)

// Restore is a session's return to one of the [Snapshots], with hashes as in [Identity].
type Restore struct {
	Key     string `json:"key"`
	Request string `json:"request"`
}

// Archive is files that sandboxes can start from, which are unpacked for each. A
// codebase is kept as it was uploaded, and a user's snapshot as its session was exported.
type Archive struct {
	Identity
	// Files counts those of a codebase.
	Files int `json:"files,omitzero"`
	// A snapshot names its Session, and has that one's Policy and Managed.
	Session string `json:"session,omitzero"`
	hosted.Policy
	Managed bool `json:"managed,omitzero"`
}

// ArchiveKinds are the kinds whose records are an [Archive].
var ArchiveKinds = []Kind{Codebases, Snapshots}

// Kind is Codebases or Snapshots.
func (a Archive) Kind() Kind {
	if a.Session != "" {
		return Snapshots
	}
	return Codebases
}

// ArchiveBlob returns the name of an archive among the [Blobs].
func ArchiveBlob(kind Kind, id string) string { return string(kind) + "/" + id + ".archive" }

// SnapshotBlob returns the name of one of a session's snapshots among the [Blobs].
func SnapshotBlob(session, name string) string {
	return "snapshots/" + session + "/" + name + ".tar.zst"
}
