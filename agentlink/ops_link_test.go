//go:build linux

package agentlink_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/faultyrelay"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func connectTo(t *testing.T, box *localtest.Sandbox) *agentlink.Client {
	client, err := agentlink.Connect(localtest.Patient(t), box.Pairing, agentlink.WithWait())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func TestFiftyFilesTakeOneRoundTrip(t *testing.T) {
	files, paths := localtest.Files{}, []string{}
	for i := range 50 {
		paths = append(paths, fmt.Sprintf("src/%d.go", i))
		files[paths[i]] = fmt.Sprintf("%d %x", i, noise(1000))
	}
	box := localtest.StartPaired(t, files)
	client := connectTo(t, box)
	// A busy machine can make the link repeat itself, but nothing can make it send less.
	testenv.Eventually(t, "the read costs one broadcast each way", func() bool {
		before := box.Relay.Stats().Broadcasts
		read, err := client.ReadFiles(t.Context(), paths...)
		if err != nil || len(read) != len(paths) {
			t.Fatal(len(read), err)
		}
		for i, file := range read {
			if string(file.Content) != files[paths[i]] {
				t.Fatalf("%s has the wrong content: %v", paths[i], file.Err)
			}
		}
		cost := box.Relay.Stats().Broadcasts - before
		if cost != 2 {
			client = connectTo(t, box) // whose cache is empty again
		}
		return cost == 2
	})
}

func TestStreamsSurviveABadNetwork(t *testing.T) {
	box := localtest.StartPaired(t, nil)
	client, ctx, data := connectTo(t, box), localtest.Patient(t), noise(1<<20+1)
	box.Relay.SetFaults(faultyrelay.Faults{Seed: 1, Drop: 0.05, Repeat: 0.1, Reorder: 0.1})

	succeeds(t)(client.WriteFile(ctx, "f", data))
	var stdout bytes.Buffer
	succeeds(t)(client.Exec(ctx,
		agentlink.Command{Cmd: "cat f -", Stdin: bytes.NewReader(data), Stdout: writerFunc(func(p []byte) error {
			if stdout.Len() == 0 {
				box.Relay.Cut()
			}
			stdout.Write(p)
			return nil
		})}))
	if !bytes.Equal(stdout.Bytes(), bytes.Repeat(data, 2)) {
		t.Errorf("the output has %d of %d bytes, or the wrong ones", stdout.Len(), 2*len(data))
	}
}

// JSON takes six bytes for a NUL, so these are the worst case for a broadcast's size.
func TestPlainModeMovesWhatNoBroadcastHolds(t *testing.T) {
	box := localtest.StartPlain(t, localtest.Files{"small": "x"})
	client, ctx, data := connectTo(t, box), localtest.Patient(t), make([]byte, 100_000)

	succeeds(t)(client.WriteFile(ctx, "f", data))
	files, err := client.ReadFiles(ctx, "f", "small")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(files[0].Content, data) || string(files[1].Content) != "x" {
		t.Errorf("read %d and %d bytes: %v, %v", len(files[0].Content), len(files[1].Content), files[0].Err,
			files[1].Err)
	}
	var stdout, stderr bytes.Buffer
	succeeds(t)(client.Exec(ctx, agentlink.Command{
		Cmd: "cat f >&2 & cat; wait", Stdin: bytes.NewReader(data), Stdout: &stdout, Stderr: &stderr,
	}))
	if !bytes.Equal(stdout.Bytes(), data) || !bytes.Equal(stderr.Bytes(), data) {
		t.Errorf("the output has %d and %d bytes", stdout.Len(), stderr.Len())
	}
	if exit, err := client.Exec(ctx, agentlink.Command{Cmd: "cat f; cat f >&2"}); err != nil || !exit.Truncated ||
		exit.StderrSize != int64(len(data)) {
		t.Errorf("without writers: truncated %v, size %d, %v", exit.Truncated, exit.StderrSize, err)
	}
}
