//go:build linux

package agentlink_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

type writerFunc func([]byte) error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w(p) }

func TestLiveOutputIsWholeAtEverySize(t *testing.T) {
	box := localtest.Start(t, nil)
	for _, lines := range []int{0, 3, 5000, 400_000} {
		var want, stdout, stderr bytes.Buffer
		for i := range lines {
			fmt.Fprintln(&want, i+1)
		}
		exit, err := box.Exec(t.Context(), agentlink.Command{
			Cmd: fmt.Sprintf(`seq %d; printf '\377' >&2; exit 3`, lines), Stdout: &stdout, Stderr: &stderr,
		})
		if err != nil || exit.Code != 3 || stdout.String() != want.String() || stderr.String() != "\xff" {
			t.Errorf("%d lines: code %d, %v, stderr %q, %d of %d bytes", lines, exit.Code, err, &stderr, stdout.Len(),
				want.Len())
		}
	}
}

// The command can end only if its output is live and its input streams.
func TestInputAndOutputFlowWhileTheCommandRuns(t *testing.T) {
	box := localtest.Start(t, nil)
	stdin, answer := io.Pipe()
	defer answer.Close()
	var stdout bytes.Buffer
	exit, err := box.Exec(localtest.Patient(t), agentlink.Command{
		Cmd: `echo name?; read name; echo "hello $name"`, Stdin: stdin,
		Stdout: writerFunc(func(p []byte) (err error) {
			if stdout.Write(p); stdout.String() == "name?\n" {
				_, err = io.WriteString(answer, "Ada\n")
			}
			return err
		}),
	})
	if err != nil || exit.Code != 0 || stdout.String() != "name?\nhello Ada\n" {
		t.Errorf("got %q, code %d, %v", &stdout, exit.Code, err)
	}
}

func TestLargeInputArrivesWhole(t *testing.T) {
	box, data := localtest.Start(t, nil), noise(protocol.MaxContent+1)
	ctx := agentlink.WithRequestID(localtest.Patient(t), "run", "step_1")
	succeeds(t)(box.Exec(ctx, agentlink.Command{Cmd: "cat > f", Stdin: bytes.NewReader(data)}))
	if box.Host("f") != string(data) {
		t.Errorf("the file has %d of %d bytes", len(box.Host("f")), len(data))
	}
}

func TestAFailingReaderOrWriterStopsTheCommand(t *testing.T) {
	box, broken := localtest.Start(t, nil), errors.New("broken")
	for _, cmd := range []agentlink.Command{
		{Cmd: "yes", Stdout: writerFunc(func([]byte) error { return broken })},
		{Cmd: "cat", Stdin: iotest.ErrReader(broken)},
	} {
		if _, err := box.Exec(localtest.Patient(t), cmd); !errors.Is(err, broken) {
			t.Errorf("%s: %v", cmd.Cmd, err)
		}
	}
}

func TestTimeoutKeepsTheOutputSoFar(t *testing.T) {
	box := localtest.Start(t, nil)
	// On a busy machine a command may get no turn before a short timeout.
	timeout := 100 * time.Millisecond
	testenv.Eventually(t, "a command prints before its timeout", func() bool {
		timeout *= 2
		var stdout bytes.Buffer
		exit, err := box.Exec(t.Context(), agentlink.Command{
			Cmd: "echo started; sleep 600", Timeout: timeout, Stdout: &stdout,
		})
		if !errors.Is(err, protocol.Timeout) || stdout.String() != string(exit.Stdout) {
			t.Fatalf("streamed %q, returned %q, %v", &stdout, exit.Stdout, err)
		}
		return stdout.String() == "started\n"
	})
}

func TestRetriedCommandRunsOnceAndRepeatsItsOutput(t *testing.T) {
	box := localtest.Start(t, nil)
	ctx := agentlink.WithRequestID(localtest.Patient(t), "run", "step_1")
	for range 2 {
		var stdout bytes.Buffer
		succeeds(t)(box.Exec(ctx, agentlink.Command{
			Cmd: "echo x >> n; head -c 100000 /dev/zero", Stdout: &stdout, Stderr: io.Discard,
		}))
		if stdout.Len() != 100_000 || box.Host("n") != "x\n" {
			t.Errorf("got %d bytes, and n is %q", stdout.Len(), box.Host("n"))
		}
	}
}

func TestWaitEndsWithItsContextAndLeavesTheProcess(t *testing.T) {
	box := localtest.Start(t, nil)
	process, err := box.Start(t.Context(), agentlink.Background{Cmd: "echo ready; exec sleep 600"})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(localtest.Patient(t))
	if _, err := process.Wait(ctx, writerFunc(func([]byte) error { cancel(); return nil }), nil); !errors.Is(err,
		context.Canceled) {
		t.Fatal(err)
	}
	succeeds(t)(nil, process.Signal(t.Context(), "TERM"))
	var stdout bytes.Buffer
	if exit, err := process.Wait(localtest.Patient(t), &stdout, nil); err != nil || exit.Signal != "SIGTERM" ||
		stdout.String() != "ready\n" {
		t.Errorf("got %q, %+v, %v", &stdout, exit, err)
	}
}

func TestDialIsARealConnection(t *testing.T) {
	box := localtest.Start(t, nil)
	if _, err := box.Dial(t.Context(), localtest.EchoPort); !errors.Is(err, protocol.Unavailable) {
		t.Errorf("dialing a closed port: %v", err)
	}
	box.StartEcho()
	ctx, cancel := context.WithCancel(t.Context())
	conn, err := box.Dial(ctx, localtest.EchoPort)
	cancel() // which must not affect the connection
	if err != nil {
		t.Fatal(err)
	}
	succeeds(t)(nil, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("reading past a deadline: %v", err)
	}
	succeeds(t)(nil, conn.SetDeadline(time.Now().Add(testenv.Patience)))

	data := noise(5 << 20)
	go func() {
		_, _ = conn.Write(data)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, data) {
		t.Errorf("the echo has %d of %d bytes, %v", len(got), len(data), err)
	}
	succeeds(t)(nil, conn.Close())
	for _, use := range []func([]byte) (int, error){conn.Read, conn.Write} {
		if _, err := use(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	}
}

func TestABrokenLinkIsNotAnEndOfStream(t *testing.T) {
	box := localtest.Start(t, nil)
	box.StartEcho()
	client, _ := logged(t, box.Client)
	conn, err := client.Dial(t.Context(), localtest.EchoPort)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client.Close()
	if _, err := io.Copy(new(strings.Builder), conn); !errors.Is(err, agentlink.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
