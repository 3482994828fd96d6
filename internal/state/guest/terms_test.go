//go:build linux

package guest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

func withRules(t *testing.T, text string) (terms Terms) {
	for word := range strings.FieldsSeq(text) {
		rule, err := rules.Parse(word, "")
		if err != nil {
			t.Fatal(err)
		}
		terms.Rules = append(terms.Rules, rule)
	}
	return terms
}

func TestOnlyRulesThatCannotAllowMoreAreWithin(t *testing.T) {
	for _, c := range []struct {
		session, wished string
		within          bool
	}{
		{"none:a none:b", "none:b", true},
		{"none:a", "none:a write:a/b", true},
		{"", "none:a", false},
		{"", "read:a", false},
		{"read:.env", "", false},
		{"none:a write:a/b", "write:a/b none:a", false},
		{"none:a view:**", "none:a", false},
	} {
		if withRules(t, c.session).FilesWithin(withRules(t, c.wished)) != c.within {
			t.Errorf("%+v", c)
		}
	}
	web := Terms{Write: []string{"web"}}
	if !(Terms{Write: []string{"web/src"}}).FilesWithin(web) || (Terms{Write: []string{"website"}}).FilesWithin(web) {
		t.Error("--write is not compared by whole names")
	}
}

func TestAGuestIsRefusedOnceTheSessionBecomesLooser(t *testing.T) {
	place := session.Session{Root: t.TempDir(), Folder: t.TempDir(), Name: session.DefaultName}
	lock, err := place.Lock()
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	var loosened atomic.Bool
	var server Server
	defer server.Close()
	err = server.Listen(place, Session{
		Do:    func(context.Context, *protocol.Request) *protocol.Result { return &protocol.Result{OK: true} },
		Terms: func() Terms { return Terms{Review: !loosened.Load()} },
	})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := Dial(t.Context(), place, &Wish{Terms{Review: true}, []string{"commit"}}, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	hello := &protocol.Request{Type: protocol.OpHello, ID: "1"}
	if err := conn.Do(t.Context(), hello).Err(); err != nil {
		t.Fatal(err)
	}
	loosened.Store(true)
	if err := conn.Do(t.Context(), hello).Err(); !errors.Is(err, protocol.Denied) {
		t.Errorf("without review it got %v", err)
	}
}
