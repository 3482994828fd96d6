package cli

import (
	"os"
	"testing"
)

func TestBadUseOfExecDoesNotLookLikeTheCommandsFailure(t *testing.T) {
	defer func(args []string) { os.Args = args }(os.Args)
	for _, c := range []struct {
		args []string
		code int
	}{
		{[]string{"exec", "--nonsense", "true"}, 125},
		{[]string{"exec"}, 125},
		{[]string{"shell", "--nonsense"}, 125},
		{[]string{"call", "--nonsense"}, 1},
		{[]string{"nonsense"}, 1},
	} {
		os.Args = append([]string{"towline"}, c.args...)
		if code := Main(); code != c.code {
			t.Errorf("%v ended with %d, want %d", c.args, code, c.code)
		}
	}
}
