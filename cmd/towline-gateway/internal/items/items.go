// Package items counts the parts of an encoded message before it is decoded. Two
// bytes of input can become a hundred of memory as an element of a list or a map,
// so a limit on bytes alone is not enough. Counting allocates nothing.
package items

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/towline-dev/towline/protocol"
)

// Max bounds the fields, list elements and map entries of one message together.
const Max = 10_000

var errTooMany = protocol.Errorf(protocol.TooLarge,
	"the message has more than %d fields and list elements, which is the limit", Max)

// CheckJSON refuses JSON that has more than Max items, at any depth. Broken JSON
// is left for the decoder to describe.
func CheckJSON(data []byte) error {
	count := 0
	inString := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && (c == ',' || c == '[' || c == '{'):
			count++
			if count > Max {
				return errTooMany
			}
		}
	}
	return nil
}

// CheckProto is CheckJSON for the binary form of protobuf. It counts the top level
// only, which is where the gateway's requests have their lists and maps.
func CheckProto(data []byte) error {
	for count := 1; len(data) > 0; count++ {
		if count > Max {
			return errTooMany
		}
		_, _, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil
		}
		data = data[size:]
	}
	return nil
}
