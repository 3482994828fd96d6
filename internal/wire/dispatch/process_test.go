package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/dispatch"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/relay"
	"github.com/towline-dev/towline/protocol"
)

const daemonVariable = "DISPATCH_TEST_DAEMON"

func TestMain(m *testing.M) {
	if dir, text, found := strings.Cut(os.Getenv(daemonVariable), "\n"); found {
		runDaemon(dir, must(pairing.Parse(text)))
		return
	}
	os.Exit(m.Run())
}

// runDaemon appends each command to a file, until its input ends or it is killed.
func runDaemon(dir string, p pairing.Pairing) {
	effects := must(os.OpenFile(filepath.Join(dir, "effects"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	d := must(dispatch.Open(filepath.Join(dir, "journal"),
		func(_ context.Context, req *protocol.Request) *protocol.Result {
			must(effects.WriteString(req.Cmd + "\n"))
			time.Sleep(2 * time.Millisecond)
			return &protocol.Result{OK: true, Stdout: []byte(req.Cmd)}
		}, dispatch.Options{}))
	must(d.Listen(must(realtime.NewClient(realtime.Config{URL: p.URL, Key: p.Key})), p, dispatch.ListenOptions{}))
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func TestKilledDaemonRunsNothingTwice(t *testing.T) {
	const requests, kills = 600, 3
	server, dir := must(faultyrelay.Start(relay.Config{})), t.TempDir()
	defer server.Close()
	server.SetFaults(faultyrelay.Faults{Seed: 3, Drop: 0.2, Repeat: 0.2, Reorder: 0.2})
	text := must(pairing.Mint(server.URL(), server.Key(), "")).Encode()
	start := func() (kill func()) {
		child := exec.Command(must(os.Executable()))
		child.Env, child.Stderr = append(os.Environ(), daemonVariable+"="+dir+"\n"+text), os.Stderr
		must(child.StdinPipe())
		if err := child.Start(); err != nil {
			t.Error(err)
			return func() {}
		}
		return func() { _, _ = child.Process.Kill(), child.Wait() }
	}
	kill := start()
	defer func() { kill() }()
	ctx, cancel := context.WithTimeout(t.Context(), 5*testenv.Patience)
	defer cancel()
	client := must(agentlink.Connect(ctx, text, agentlink.WithWait()))
	defer client.Close()

	var restarting sync.Mutex
	var finished atomic.Int32
	outcomes := make([]error, requests)
	inParallel(64, requests, func(i int) {
		result, err := client.Do(ctx, command(fmt.Sprint(i), 0))
		if outcomes[i] = err; err == nil && string(result.Stdout) != fmt.Sprint(i) {
			t.Errorf("request %d got %q", i, result.Stdout)
		}
		if n := finished.Add(1); n%(requests/(kills+1)) == 0 && n < requests {
			restarting.Lock()
			defer restarting.Unlock()
			kill()
			kill = start()
		}
	})
	runs := map[string]int{}
	for line := range strings.FieldsSeq(string(must(os.ReadFile(filepath.Join(dir, "effects"))))) {
		runs[line]++
	}
	for i, err := range outcomes {
		if n := runs[fmt.Sprint(i)]; n > 1 || (err == nil && n == 0) ||
			(err != nil && !errors.Is(err, protocol.Interrupted)) {
			t.Errorf("request %d ran %d times and ended with %v", i, n, err)
		}
	}
}
