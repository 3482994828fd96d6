//go:build linux

package browser

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

type spaces struct{}

func (spaces) Read(into []byte) (int, error) {
	for i := range into {
		into[i] = ' '
	}
	return len(into), nil
}

// It counts all allocations, so it must not be parallel.
func TestAnEndlessMessageCostsNoMoreThanTheLimit(t *testing.T) {
	const size = 16 * maxMessage
	reader := bufio.NewReader(io.MultiReader(
		strings.NewReader(`{"id":7,`), io.LimitReader(spaces{}, size), strings.NewReader("}\x00"+`{"id":8}`+"\x00")))
	var long message
	var err error
	spent := testenv.Allocated(func() { long, err = readMessage(reader) })
	if err != nil || !long.skipped || long.ID != 7 || spent > size/2 {
		t.Errorf("got %+v for %d bytes of memory: %v", long, spent, err)
	}
	next, err := readMessage(reader)
	if err != nil || next.skipped || next.ID != 8 {
		t.Errorf("the next message is %+v: %v", next, err)
	}
}
