package batch

import (
	"encoding/base64"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/text/jsonsize"
	"github.com/towline-dev/towline/protocol"
)

// batchRoom is what the steps' results may take of one message. Leaving some out
// beats a result too large to send, which would hide what the other steps did.
const batchRoom = protocol.MaxMessage - 4<<20

const (
	// longestEscape is the most that one byte can take in JSON, as in \u0000.
	longestEscape = 6
	// otherFields bounds a read's result, without its content and ID.
	otherFields = 512
)

var errFull = protocol.Errorf(protocol.TooLarge, "the batch's results fill one message; send this step by itself")

// resultRoom counts a batch's results against one message. Measuring a read costs a
// quarter as much as making it, so reads count at their worst until room runs short.
//
// How large a result is in JSON shows only once it exists, so one may be made and
// then dropped. That happens at most once for each operation that only reads, and to
// the last two of a run of reads that are served together.
type resultRoom struct {
	left       int
	unmeasured []*protocol.Result
	reserved   int
	// dropped holds the operations of which a result has not fitted.
	dropped map[string]bool
	// tight means that reads that ran together came near the limit, so the rest take turns.
	tight bool
}

// refuses reports whether a step is not worth running. A file's read is left to fits.
func (r *resultRoom) refuses(step *protocol.Request) bool {
	return r.dropped[step.Type] && step.Type != protocol.OpRead && !step.HasEffects()
}

// fits is asked before so many bytes of a file are read.
func (r *resultRoom) fits(size int64) error {
	if r.dropped[protocol.OpRead] {
		size *= longestEscape
	}
	size += otherFields
	if size > int64(r.left-r.reserved) {
		r.measure()
	}
	if size > int64(r.left) {
		return errFull
	}
	return nil
}

// take counts a step's result, if there is room for it.
func (r *resultRoom) take(step *protocol.Request, res *protocol.Result) bool {
	worst := longestEscape*(len(res.Content)+len(res.ID)) + otherFields
	if step.Type == protocol.OpRead && res.OK && r.reserved+worst <= r.left {
		r.unmeasured = append(r.unmeasured, res)
		r.reserved += worst
		return true
	}
	r.measure()
	size := encodedSize(res)
	if size <= r.left {
		r.left -= size
		return true
	}
	if r.dropped == nil {
		r.dropped = map[string]bool{}
	}
	r.dropped[step.Type] = true
	return false
}

// measure replaces what is reserved for reads with what they really take.
func (r *resultRoom) measure() {
	for _, res := range r.unmeasured {
		r.left -= encodedSize(res)
	}
	r.unmeasured = nil
	r.reserved = 0
}

// encodedSize bounds the result's JSON, without encoding its content.
func encodedSize(res *protocol.Result) int {
	bare := *res
	bare.Content = nil
	data, _ := bare.MarshalJSON() // a result holds nothing that JSON refuses
	const fieldNames = len(`,"content":"","encoding":"base64"`)
	size := len(data) + fieldNames
	if !utf8.Valid(res.Content) {
		return size + base64.StdEncoding.EncodedLen(len(res.Content))
	}
	return size + jsonsize.Text(res.Content)
}
