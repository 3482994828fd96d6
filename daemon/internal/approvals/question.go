// Package approvals decides which requests wait for the owner, and keeps them
// until they are answered.
package approvals

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// Kind names something that the owner can ask to approve.
type Kind string

// The kinds, which package daemon describes.
const (
	Commands Kind = "commands"
	Writes   Kind = "writes"
	Hosts    Kind = "hosts"
	// Access is a request for access. Whoever asks it keeps an answer that lasts.
	Access Kind = "access"
)

// KindOf says whether an owner who approves the given kinds is asked about an
// operation, and under which kind.
func KindOf[K ~string](op ops.Op, approved []K) (kind Kind, asked bool) {
	writes := slices.Contains(approved, K(Writes))
	either := writes || slices.Contains(approved, K(Commands))
	switch op.Approval {
	case ops.Never:
		return "", false
	case ops.AsWrite:
		return Writes, writes
	}
	return Commands, either
}

// Question is what the owner is shown. The fields that it shares with
// daemon.Approval are described there.
type Question struct {
	ID      int64
	Kind    Kind
	Request int64
	Op      string
	Subject string
	Details []Detail
	Scope   string
	Expires time.Time

	// Needless means that this request can do nothing that needs asking about.
	Needless bool
	// Outdated, if set, reports whether what was shown has ceased to be true. The
	// answer is then void, and the owner is asked again.
	Outdated func() bool
	// Hold, if set, stops the timer of the command that waits for the answer.
	Hold func() (release func())

	// key is the same for every question that "always" answers along with this one.
	key string
}

// Detail is one part of a question, such as a command's environment.
type Detail struct{ Name, Value string }

// Add adds a detail, unless its value is empty.
func (q *Question) Add(name, value string) {
	if value != "" {
		q.Details = append(q.Details, Detail{name, value})
	}
}

// Covers makes "always" mean all that has been shown so far, and only that.
// Details added after it may differ from one request to the next.
func (q *Question) Covers(scope string) {
	// Sessions store these keys, so their form must not change.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", q.Op, q.Subject, q.Details))
	q.Scope = scope
	q.key = hex.EncodeToString(sum[:])
}

// ShowWhole describes a request by all that it holds, for an operation that has
// no description of its own.
func (q *Question) ShowWhole(req protocol.Request) error {
	req.ID, req.Scope, req.Task, req.Unknown = "", "", "", nil
	text, err := req.MarshalJSON()
	if err != nil {
		return err
	}
	q.Add("request", string(text))
	q.Covers("this exact request")
	return nil
}
