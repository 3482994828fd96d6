package daemon

import (
	"time"
)

// ApprovalKind names something that can be made to wait for the owner.
type ApprovalKind string

// The kinds of approval.
const (
	// ApproveCommands holds whatever starts a process or gives one input.
	ApproveCommands ApprovalKind = "commands"
	// ApproveWrites holds file operations that change something, and commands
	// too, since they can write.
	ApproveWrites ApprovalKind = "writes"
	// ApproveHosts holds a connection to a host that would otherwise be refused.
	ApproveHosts ApprovalKind = "hosts"
	// ApproveAccess is the kind of an agent's request for access. Config.AccessRequests turns it on.
	ApproveAccess ApprovalKind = "access"
)

// Approval is something that waits for the owner. All of its text but Scope is
// the agent's own, so escape it before showing it.
type Approval struct {
	ID   int64        `json:"id"`
	Kind ApprovalKind `json:"kind"`
	// Request, Op and Subject are as in an [Event]. A host has only a Subject.
	Request int64  `json:"request,omitzero"`
	Op      string `json:"op,omitzero"`
	Subject string `json:"subject"`
	// Details are all else that decides what the request would do.
	Details []Detail `json:"details,omitzero"`
	// Scope says what allowing it always would cover, such as "this exact command".
	Scope string `json:"scope"`
	// Expires is when it will be denied.
	Expires time.Time `json:"expires"`
}

// Detail is one part of an [Approval], such as the command's environment.
type Detail struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Decision is the owner's answer to an [Approval]. Its zero value denies.
type Decision struct {
	Allow bool `json:"allow"`
	// Always allows all in the approval's Scope from now on, until the pairing is revoked.
	Always bool `json:"always,omitzero"`
	// Run allows a request for access until the daemon stops.
	Run bool `json:"run,omitzero"`
	// Reason tells the agent why it was denied.
	Reason string `json:"reason,omitzero"`
}
