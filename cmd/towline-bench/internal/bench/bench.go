//go:build linux

package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/config"
)

// suite is a group of rows that share their set-up.
type suite struct {
	name string
	run  func(*bench) error
}

var suites = []suite{
	{"calls", (*bench).calls}, {"bulk", (*bench).bulk}, {"distance", (*bench).distance}, {"tree", (*bench).tree},
	{"cold", (*bench).cold}, {"nodes", (*bench).nodes},
	{"grep", (*bench).grep}, {"writes", (*bench).writes}, {"builds", (*bench).builds},
	{"start", (*bench).start}, {"idle", (*bench).idle}, {"history", (*bench).history},
	{"review", (*bench).review}, {"console", (*bench).console},
	{"browser", (*bench).browser}, {"sessions", (*bench).sessions}, {"gateway", (*bench).gateway},
	{"cluster", (*bench).cluster},
}

// bench is one run.
type bench struct {
	ctx context.Context
	// bin holds the towline binaries, and scratch all that the current suite makes.
	bin, scratch string
	// url and key name the user's own project, if the run measures one.
	url, key string
	engines  engines
	quick    bool
	machine  string
	progress io.Writer

	rows     []Row
	cleanups []func()
}

// Main runs the benchmark that os.Args asks for, and returns the exit code. It
// must be the first thing that the program does.
func Main() int {
	daemon.Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := command().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "towline-bench:", err)
		return 1
	}
	return 0
}

func command() *cobra.Command {
	var b bench
	var names, only []string
	var dir, chart string
	var asJSON bool
	for _, s := range suites {
		names = append(names, s.name)
	}
	cmd := &cobra.Command{
		Use: "towline-bench", Short: "Measure Towline beside SSH, fuse-overlayfs and ripgrep",
		Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// TOWLINE_URL is there for `up`, and must not turn a run on the user's quota.
			if _, err := config.Apply(cmd.Flags(), func(name string) (string, bool) {
				return os.LookupEnv(strings.Replace(name, "TOWLINE_", "TOWLINE_BENCH_", 1))
			}); err != nil {
				return err
			}
			for _, name := range only {
				if !slices.Contains(names, name) {
					return fmt.Errorf("there is no suite %q; the suites are %s", name, strings.Join(names, ", "))
				}
			}
			chosen := slices.DeleteFunc(slices.Clone(suites), func(s suite) bool {
				return len(only) > 0 && !slices.Contains(only, s.name)
			})
			if (b.url == "") != (b.key == "") {
				return errors.New("give both --url and --key, or neither")
			} else if b.url != "" {
				chosen = []suite{{"project", (*bench).project}}
			}
			b.ctx, b.progress = cmd.Context(), cmd.ErrOrStderr()
			runErr := b.run(dir, chosen)
			if len(b.rows) == 0 {
				return runErr
			}
			return errors.Join(runErr, b.report(cmd.OutOrStdout(), asJSON, chart))
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&only, "only", nil, "run only these `suites`: "+strings.Join(names, ", "))
	flags.BoolVar(&b.quick, "quick", false,
		"use small inputs and few samples, to check the harness; its figures mean little")
	flags.BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	flags.StringVar(&chart, "chart", "", "write a chart to this SVG `file`")
	flags.StringVar(&dir, "dir", "", "make the scratch files in this `directory` (default: the temporary one)")
	flags.StringVar(&b.bin, "bin", "", "the `directory` of towline and towline-gateway (default: this program's)")
	flags.StringVar(&b.url, "url", "", "measure the Supabase project at this `URL` instead, within the free plan's quota")
	flags.StringVar(&b.key, "key", "", "its public `key`")
	flags.StringVar(&b.engines.database, "database", "",
		"run the cluster suite in a new schema of the Postgres at this `URL`")
	flags.StringVar(&b.engines.blobs, "blobs", "", "and keep its snapshots under `s3://BUCKET/PREFIX`")
	flags.StringVar(&b.engines.s3Endpoint, "s3-endpoint", "", "of the S3 server at this `URL` (default: Amazon's)")
	return cmd
}

func (b *bench) run(dir string, chosen []suite) (err error) {
	if b.bin == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		b.bin = filepath.Dir(self)
	}
	b.bin, err = filepath.Abs(b.bin)
	if err != nil {
		return err
	}
	b.machine = describeMachine(cmp.Or(dir, os.TempDir()))
	for i, s := range chosen {
		began := time.Now()
		b.say("[%d/%d] %s", i+1, len(chosen), s.name)
		if err := b.runSuite(dir, s); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		b.say("  done in %.0f s", time.Since(began).Seconds())
	}
	return nil
}

func (b *bench) runSuite(dir string, s suite) (err error) {
	b.scratch, err = os.MkdirTemp(dir, "towline-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	b.scratch, err = filepath.Abs(b.scratch)
	if err != nil {
		return err
	}
	defer b.cleanUpTo(0)
	// An earlier suite's files must not be written out during this one.
	syscall.Sync()
	return s.run(b)
}

// atEnd has do run when the suite ends, the latest first.
func (b *bench) atEnd(do func()) { b.cleanups = append(b.cleanups, do) }

// cleanUpTo ends what was started since there were so many cleanups.
func (b *bench) cleanUpTo(mark int) {
	for _, do := range slices.Backward(b.cleanups[mark:]) {
		do()
	}
	b.cleanups = b.cleanups[:mark]
}

func (b *bench) say(format string, args ...any) { fmt.Fprintf(b.progress, format+"\n", args...) }

// size returns full, or small in a quick run.
func (b *bench) size(full, small int) int {
	if b.quick {
		return small
	}
	return full
}

func (b *bench) path(names ...string) string {
	return filepath.Join(append([]string{b.scratch}, names...)...)
}

func (b *bench) add(rows ...Row) {
	for _, row := range rows {
		b.say("  %s: %s", row.Work, row.result())
	}
	b.rows = append(b.rows, rows...)
}
