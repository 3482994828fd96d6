//go:build unix

package supaauth

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestCommand(t *testing.T) {
	const secret = "eyJhbGciOiJIUzI1NiJ9.e30.c2lnbmF0dXJl"
	for _, test := range []struct{ line, token, problem string }{
		{line: `printf '\357\273\277a.b.c\r\n'`, token: "a.b.c"},
		{line: "cat; pwd", token: "/"},
		{line: "true", problem: "one access token"},
		{line: "echo Token: " + secret, problem: "one access token"},
		{line: "head -c 1000000 /dev/zero", problem: "64 KiB"},
		{
			line:    `printf 'no login \033[2J ` + secret + "' >&2; exit 3",
			problem: `exit status 3; it said "no login \x1b[2J [secret]"`,
		},
	} {
		token, err := Command(test.line)(t.Context())
		if token != test.token || (err == nil) != (test.problem == "") {
			t.Errorf("%s: got %q, %v", test.line, token, err)
		} else if err != nil &&
			(!strings.Contains(err.Error(), test.problem) || strings.Contains(err.Error(), secret)) {
			t.Errorf("%s: %v", test.line, err)
		}
	}
}

func TestHungCommandEndsWithItsContext(t *testing.T) {
	started := filepath.Join(t.TempDir(), "started")
	t.Setenv("STARTED", started)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := Command(`touch "$STARTED"; sleep 1000 | cat`)(ctx)
		result <- err
	}()
	testenv.Eventually(t, "the command runs", func() bool { _, err := os.Stat(started); return err == nil })
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
