//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestTheOwnerDecidesOnTheDirectPath(t *testing.T) {
	m := newMachine(t)
	up := m.up()
	agent := m.cmd(m.towline, "call", "--direct-listen", "127.0.0.1:0")
	requests, err := agent.StdinPipe()
	must(t, err)
	pipe, err := agent.StdoutPipe()
	must(t, err)
	must(t, agent.Start())
	t.Cleanup(func() {
		requests.Close()
		must(t, agent.Wait())
	})
	results := bufio.NewReader(pipe)
	status := func() (status daemon.Status) {
		must(t, json.Unmarshal([]byte(m.run(m.towline, "status", "--json")), &status))
		return status
	}
	// call returns how many messages a request cost.
	call := func() int64 {
		before := status().Messages
		_, err := fmt.Fprintln(requests, `{"type":"fs.stat","path":"."}`)
		must(t, err)
		result, _ := results.ReadString('\n')
		contains(t, result, `"ok":true`)
		return status().Messages - before
	}

	testenv.Eventually(t, "the offer to be refused", func() bool { return strings.Contains(up.output(), "direct_failed") })
	if cost := call(); cost == 0 {
		t.Error("by default, a call took a path with no TLS to a local address")
	}

	m.run(m.towline, "set", "--direct", "any")
	testenv.Eventually(t, "a call to cost nothing", func() bool { return call() == 0 })
	contains(t, m.run(m.towline, "status"), "calls come straight from ws://127.0.0.1:")

	m.run(m.towline, "set", "--direct", "off")
	testenv.Eventually(t, "the path to end", func() bool { return strings.Contains(up.output(), "direct_ended") })
	if cost, paths := call(), status().Direct; cost == 0 || len(paths) > 0 {
		t.Errorf("once off, a call cost %d messages, and the paths are %v", cost, paths)
	}
	contains(t, m.run(m.towline, "log"), "--direct any would allow it", "calls take the direct path to ws://", " ended")
}

func TestADirectPathThatCannotExistIsRefused(t *testing.T) {
	m := newMachine(t)
	const why = "needs a sealed pairing"
	m.refuses(why, "", "call", "--direct-listen", "127.0.0.1:0", "--local", ".")
	m.refuses(why, "", "call", "--direct-listen", "127.0.0.1:0", "--plain")
	m.refuses(why, "", "shell", "--direct-url", "ws://127.0.0.1:1")
}
