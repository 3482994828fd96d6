//go:build linux

package agentcmd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/protocol"
)

// summary returns a result line as its id, code and output.
func summary(t *testing.T, line string) string {
	t.Helper()
	var res protocol.Result
	if err := res.UnmarshalJSON([]byte(line)); err != nil {
		t.Fatalf("%.200q is no result: %v", line, err)
	}
	return strings.Join(strings.Fields(fmt.Sprint(res.ID, " ", res.Error, " ", string(res.Content), string(res.Stdout))), " ")
}

func summaries(t *testing.T, got outcome) []string {
	t.Helper()
	if got.code != 0 {
		t.Fatalf("exit code %d: %s", got.code, got.stderr)
	}
	var all []string
	for line := range strings.Lines(got.stdout) {
		all = append(all, summary(t, line))
	}
	return all
}

func TestCallAnswersEveryLine(t *testing.T) {
	box := localtest.StartPaired(t, localtest.Files{"a": "é"})
	const read = `{"type":"fs.read","id":"last","path":"a"}`
	input := "\ufeff" + strings.Join([]string{
		`{"type":"fs.read","id":"first","path":"a"}`, ``, ` `,
		`{"id":"broken","type":`,
		`[1]`,
		`{"type":"fs.nope","id":"unknown"}`,
		`{"type":"fs.read","id":"pathless"}`,
		`{"type":"fs.read","id":"outside","path":"../x"}`,
		`{"type":"fs.write","path":"a","content":"` + strings.Repeat("x", protocol.MaxMessage) + `","id":"huge"}`,
		read,
	}, "\r\n")
	want := []string{"first é", "broken bad_request", "bad_request", "unknown unknown_type", "pathless bad_request", "outside permission_denied", "huge too_large", "last é"}
	if got := summaries(t, finish(t, towline(t, box.Pairing, "call"), input)); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}

	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(read + "\r\n")
	if got := summaries(t, finish(t, towline(t, box.Pairing, "call"), wide)); !slices.Equal(got, []string{"last é"}) {
		t.Errorf("UTF-16 input gave %q", got)
	}
}

func TestCallOverlapsAndKeepsOrder(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	input := `{"type":"shell.exec","id":"slow","cmd":"until [ -e /tmp/go ]; do sleep 0.01; done"}
{"type":"shell.exec","id":"quick","cmd":"touch /tmp/go"}`
	if got := summaries(t, finish(t, towline(t, box.Pairing, "call", "--parallel", "2"), input)); !slices.Equal(got, []string{"slow", "quick"}) {
		t.Errorf("got %q", got)
	}
}

func TestCallUnorderedCarriesPollsAndCancels(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	call := start(t, towline(t, box.Pairing, "call", "--parallel", "2", "--unordered"))
	fmt.Fprintln(call.stdin, `{"type":"shell.exec","id":"job","cmd":"echo up; sleep 600","stream":true}`)
	fmt.Fprintln(call.stdin, `{"type":"proc.read","id":"poll","target":"job","wait":300}`)
	if got := summary(t, call.line()); got != "poll up" {
		t.Fatalf("got %q", got)
	}
	fmt.Fprintln(call.stdin, `{"type":"cancel","id":"stop","target":"job"}`)
	got := []string{summary(t, call.line()), summary(t, call.line())}
	if slices.Sort(got); !slices.Equal(got, []string{"job canceled up", "stop"}) {
		t.Errorf("got %q", got)
	}
}

func TestCallCanCancelWhenItsInputEnds(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	call := start(t, towline(t, box.Pairing, "call", "--parallel", "2", "--unordered", "--cancel-on-eof"))
	fmt.Fprintln(call.stdin, `{"type":"shell.exec","id":"job","cmd":"echo $$; exec sleep 600","stream":true}`)
	fmt.Fprintln(call.stdin, `{"type":"proc.read","id":"poll","target":"job","wait":300}`)
	pid := strings.TrimPrefix(summary(t, call.line()), "poll ")
	call.stdin.Close()
	if got, err := summary(t, call.line()), call.Wait(); got != "job canceled" || err != nil {
		t.Errorf("got %q, and it ended with %v", got, err)
	}
	awaitGone(t, box, pid)
}

func TestCallIDsCountWithinARunOrItsScope(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	for _, c := range []struct{ scope, want string }{{"", "x"}, {"", "xx"}, {"s", "xxx"}, {"s", "xxx"}} {
		summaries(t, finish(t, towline(t, box.Pairing, "call", "--scope", c.scope), `{"type":"shell.exec","id":"req_1","cmd":"printf x >> n"}`))
		if got := box.Host("n"); got != c.want {
			t.Errorf("with scope %q the file became %q, want %q", c.scope, got, c.want)
		}
	}
}
