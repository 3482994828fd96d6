package channel

import (
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/towline-dev/towline/protocol"
)

const (
	// The events of plain mode, whose payloads are the protocol's JSON.
	requestEvent = "request"
	resultEvent  = "result"

	plainCost = 2 // a broadcast and its delivery
)

// In plain mode a result is one broadcast, so output has smaller defaults.
const (
	plainOutput = 64 << 10  // of each stream of shell.exec
	plainRead   = 32 << 10  // of proc.read and net.read; it fits however it is escaped
	plainSearch = 128 << 10 // of fs.grep and fs.glob
)

// plainRoom returns the largest JSON message to send. A server without binary
// frames measures it after parsing, when it can be larger.
func (p Plan) plainRoom(binary bool) int {
	if binary {
		return p.room()
	}
	return p.room() / 4 * 3
}

// plainRoom is the plan's, or less if the server has objected to that size.
func (m *membership) plainRoom() int {
	return m.payload.apply(m.account.currentPlan().plainRoom(m.binary()))
}

func setPlainDefaults(req *protocol.Request) {
	switch {
	case req == nil:
		return
	case req.Type == protocol.OpExec && req.Limit == 0:
		req.Limit = plainOutput
	case (req.Type == protocol.OpProcRead || req.Type == protocol.OpNetRead) && req.Length == 0:
		req.Length = plainRead
	case (req.Type == protocol.OpGrep || req.Type == protocol.OpGlob) && req.Length == 0:
		req.Length = plainSearch
	}
	for _, step := range req.Requests {
		setPlainDefaults(step)
	}
}

// encodeRequest returns req as JSON, with its content in base64 if only that can fit in room.
func encodeRequest(req *protocol.Request, room int) ([]byte, error) {
	data, err := req.MarshalJSON()
	if err != nil || !fitsBetterAsBase64(data, req.Content, room) {
		return data, err
	}
	bare := *req
	bare.Content = []byte{}
	return withBase64(bare, req.Content)
}

// encodeResult is encodeRequest for a result.
func encodeResult(result *protocol.Result, room int) ([]byte, error) {
	data, err := result.MarshalJSON()
	if err != nil || !fitsBetterAsBase64(data, result.Content, room) {
		return data, err
	}
	bare := *result
	bare.Content = []byte{}
	return withBase64(bare, result.Content)
}

// fitsBetterAsBase64 reports whether a message is too large, and perhaps only because of the escapes in its
// content. They take up to six bytes for one, and base64 takes four for three.
func fitsBetterAsBase64(message, content []byte, room int) bool {
	return len(message) > room && len(content) > 0 && len(content)/3*4 < room && utf8.Valid(content)
}

// withBase64 returns message's JSON, with content in place of its own.
func withBase64(message json.Marshaler, content []byte) ([]byte, error) {
	data, err := message.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return nil, err
	}
	members["encoding"] = json.RawMessage(`"base64"`)
	members["content"], _ = json.Marshal(content) // which writes any bytes, as base64
	return json.Marshal(members)
}

// fit returns result as JSON of at most room bytes, or else says why it cannot.
func fit(req *protocol.Request, result *protocol.Result, room int) []byte {
	data, err := encodeResult(result, room)
	// A command cannot be run again for less output, so its output is cut instead.
	for req.Type == protocol.OpExec && len(data) > room && len(result.Stdout)+len(result.Stderr) > 1<<10 {
		halveOutput(result, room)
		data, err = result.MarshalJSON()
	}
	if err == nil && len(data) > room {
		advice := `ask for less, with a lower "limit", "length" or "depth" or a smaller batch`
		if req.Type == protocol.OpRead {
			advice = `read the file in ranges, with "offset" and a "length" of 131072 or less`
		}
		err = protocol.Errorf(protocol.TooLarge, "the result has %d bytes and plain mode carries %d; %s",
			len(data), room, advice)
	}
	if err != nil {
		failure := Unsendable(req, result, err)
		failure.Size = result.Size
		data, _ = failure.MarshalJSON()
	}
	return data
}

func halveOutput(result *protocol.Result, room int) {
	if !result.Truncated {
		result.Truncated = true
		result.StdoutSize = int64(len(result.Stdout))
		result.StderrSize = int64(len(result.Stderr))
	}
	longer := max(len(result.Stdout), len(result.Stderr))
	keep := min(longer, room) / 2
	result.Stdout = keepEnds(result.Stdout, keep)
	result.Stderr = keepEnds(result.Stderr, keep)
}

// keepEnds returns about size bytes from the two ends of output, in whole characters.
func keepEnds(output []byte, size int) []byte {
	if len(output) <= size {
		return output
	}
	head, tail := size/2, len(output)-size/2
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(output[head]); i++ {
		head--
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(output[tail]); i++ {
		tail++
	}
	return slices.Concat(output[:head], []byte("\n[...]\n"), output[tail:])
}
