// Package ops is the one table of the protocol's operations. Whatever needs a fact
// about an operation (validation, the journal, approvals, the log, the console,
// the gateway's roles) looks it up here.
//
// It imports nothing of Towline, so that package protocol can be built on it. Rows
// therefore name a request's fields as its JSON does, and read them through [Fields].
package ops

import (
	"maps"
	"slices"
	"strings"
)

// Op is one row of the table. A row that leaves out Access or Approval fails
// closed: only a user who may write can send it, and the owner is asked.
type Op struct {
	// Effects marks an operation that would do harm if it ran twice. The others
	// only read, or carry an offset that makes a repeat harmless.
	Effects bool
	// Needs lists the required fields; "a|b" requires one of the two.
	Needs    []string
	Access   Access
	Approval Approval

	// Alone keeps the operation out of batches.
	Alone bool
	// Lasts means that it runs a command to its end, so the owner is shown its start and its output.
	Lasts bool
	// OnePath means that the subject is the one file or directory that it acts on.
	OnePath bool
	// SelectsByTask means that "task" picks commits rather than labels them, so
	// that no default may be filled in.
	SelectsByTask bool
	// Outcome means that its result reports changes, so that every client shows its notice.
	Outcome bool
	// Screenshot means that the result's content is a PNG or JPEG, which the owner is shown.
	Screenshot bool

	subject func(Fields) string
	routine func(Fields) bool
}

// Access is what a gateway's user must be allowed in order to send an operation.
// It differs from Effects: feeding a connection is safe to repeat, but is no reading.
type Access int

// The levels of access, the most demanding first.
const (
	Paired Access = iota - 1 // only the pairing's own holder may send it, so no gateway passes it on
	Writes                   // the zero value
	Frees                    // it only removes or stops things, so it is allowed over a quota
	Reads                    // a viewer may send it
)

// Approval says when the owner is asked about an operation.
type Approval int

const (
	// Ask is for an operation that has not been classed. It waits for an owner who
	// approves either commands or writes.
	Ask Approval = iota
	// AsCommand waits for an owner who approves commands, or writes, since a command can write.
	AsCommand
	// AsWrite waits for an owner who approves writes.
	AsWrite
	// Never goes unasked.
	Never
)

// Find returns the named operation's row. An unknown name gets a cautious one.
func Find(name string) (op Op, known bool) {
	op, known = table[name]
	if !known {
		op.subject = firstOf("path")
	}
	return op, known
}

// Of is Find for a caller that treats unknown operations like any other.
func Of(name string) Op {
	op, _ := Find(name)
	return op
}

// Names returns the name of every operation, sorted.
func Names() []string { return slices.Sorted(maps.Keys(table)) }

// Missing returns the fields of which the request needs one and has none, or nil.
func (op Op) Missing(request Fields) []string {
	for _, need := range op.Needs {
		first, second, either := strings.Cut(need, "|")
		given := request.Has(first) || (either && request.Has(second))
		if !given {
			return strings.Split(need, "|")
		}
	}
	return nil
}

// Subject says what the request is about, for the log and for approvals. It draws
// only on fields that the operation uses, since any other could mislead the owner.
func (op Op) Subject(request Fields) string {
	if op.subject == nil {
		return ""
	}
	return op.subject(request)
}

// Routine reports whether the request is one of the polls or parts that carry a stream.
func (op Op) Routine(request Fields) bool { return op.routine != nil && op.routine(request) }
