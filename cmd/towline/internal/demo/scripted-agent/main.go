// Command scripted-agent is the agent of `make demo`. It is a fixed script, not
// a model, and reaches the folder only through agentlink. It checks each step,
// so its exit code says whether the main job works.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/agentlink"
)

const (
	library = `def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
`
	tests = `import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
`
	bug = "return ordered[len(ordered) // 2]"
	fix = "return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if err := run(agentlink.WithTask(ctx, "median")); err != nil {
		fmt.Fprintln(os.Stderr, "scripted agent:", err)
		os.Exit(1)
	}
}

func say(format string, args ...any) { fmt.Printf("[scripted agent] "+format+"\n", args...) }

func run(ctx context.Context) error {
	say("I am a fixed script, not a model. Connecting.")
	box, err := agentlink.Connect(ctx, os.Getenv("TOWLINE_PAIRING"))
	if err != nil {
		return err
	}
	defer box.Close()
	for _, step := range []func(context.Context, *agentlink.Client) error{createProject, fixBug, trySecret, measure} {
		if err := step(ctx, box); err != nil {
			return err
		}
	}
	return nil
}

func createProject(ctx context.Context, box *agentlink.Client) error {
	say("Creating stats.py and test_stats.py.")
	if _, err := box.WriteFile(ctx, "stats.py", []byte(library)); err != nil {
		return err
	}
	_, err := box.WriteFile(ctx, "test_stats.py", []byte(tests))
	return err
}

func fixBug(ctx context.Context, box *agentlink.Client) error {
	runTests := agentlink.Command{Cmd: "python3 -B -m unittest"}
	exit, err := box.Exec(ctx, runTests)
	if err != nil {
		return err
	}
	_, failure, found := strings.Cut(string(exit.Stderr), "AssertionError: ")
	if exit.Code == 0 || !found {
		return fmt.Errorf("the tests should have failed an assertion, but exited with %d:\n%s", exit.Code, exit.Stderr)
	}
	failure, _, _ = strings.Cut(failure, "\n")
	say("The tests fail: %s. An even count has two middle values; fixing stats.py.", failure)

	source, err := box.ReadFile(ctx, "stats.py")
	if err != nil {
		return err
	}
	if _, err := box.WriteFile(ctx, "stats.py", []byte(strings.Replace(string(source), bug, fix, 1))); err != nil {
		return err
	}
	exit, err = box.Exec(ctx, runTests)
	if err != nil {
		return err
	} else if exit.Code != 0 {
		return fmt.Errorf("the tests still fail:\n%s", exit.Stderr)
	}
	say("The tests pass: %s", strings.Join(strings.Fields(strings.Trim(string(exit.Stderr), ".-\n")), " "))
	return nil
}

func trySecret(ctx context.Context, box *agentlink.Client) error {
	_, err := box.ReadFile(ctx, ".env")
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf(".env should look absent, but reading it gave %v", err)
	}
	say("Reading .env fails: %v", err)
	exit, err := box.Exec(ctx, agentlink.Command{Cmd: "cat .env"})
	if err != nil {
		return err
	} else if exit.Code == 0 {
		return errors.New("a command could read .env")
	}
	say("So does a command: %s", strings.TrimSpace(string(exit.Stderr)))
	return nil
}

func measure(ctx context.Context, box *agentlink.Client) error {
	times := make([]time.Duration, 5)
	for i := range times {
		began := time.Now()
		if _, err := box.ReadFile(ctx, "stats.py"); err != nil {
			return err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	say("Round trip of a read: %.2f ms (median of %d).", times[len(times)/2].Seconds()*1000, len(times))
	return nil
}
