//go:build linux

package access

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

func TestQuestionsAreRationed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ration Ration
		ask := func(port int, want error) func(denied bool) {
			t.Helper()
			ended, err := ration.Take(session.Grant{Port: port})
			if !errors.Is(err, want) {
				t.Fatalf("port %d gives %v, want %v", port, err, want)
			}
			return ended
		}
		first := ask(1, nil)
		ask(1, protocol.Busy)
		second, third := ask(2, nil), ask(3, nil)
		ask(4, protocol.Busy)
		first(true)
		second(false)
		third(false)
		ask(1, protocol.Denied)
		for range maxAsked - 3 {
			ask(2, nil)(false)
		}
		ask(2, protocol.Busy)
		time.Sleep(period)
		ask(1, nil)
	})
}
