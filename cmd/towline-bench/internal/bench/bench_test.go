//go:build linux

package bench

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/relay"
)

// This checks that the harness runs and that its answers are right, not its figures.
func TestQuickRun(t *testing.T) {
	testenv.Need(t, "bwrap", "/usr/sbin/sshd", "fuse-overlayfs", "rg", "git")
	bin, err := testenv.Build("cmd/towline", "cmd/towline-gateway")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(bin)
	project, err := relay.Start(relay.Config{Quota: relay.Free})
	if err != nil {
		t.Fatal(err)
	}
	defer project.Close()

	chart := filepath.Join(t.TempDir(), "chart.svg")
	for lastRow, args := range map[string][]string{
		"Gateway: execute":            {"--chart", chart},
		"Messages that this run used": {"--url", project.URL(), "--key", project.Key()},
	} {
		var out, progress bytes.Buffer
		cmd := command()
		cmd.SetArgs(append(args, "--quick", "--json", "--bin", bin))
		cmd.SetOut(&out)
		cmd.SetErr(&progress)
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			t.Fatalf("%v\n%s", err, &progress)
		}
		var report struct{ Rows []Row }
		if err := json.Unmarshal(out.Bytes(), &report); err != nil {
			t.Fatal(err)
		}
		if first, last := report.Rows[0], report.Rows[len(report.Rows)-1]; first.Towline.Broadcasts < 2 ||
			!strings.HasPrefix(last.Work, lastRow) {
			t.Errorf("got %s", &out)
		}
	}
	svg, _ := os.ReadFile(chart)
	var drawn struct {
		Bars []struct{} `xml:"rect"`
	}
	if err := xml.Unmarshal(svg, &drawn); err != nil || len(drawn.Bars) < 20 || bytes.Contains(svg, []byte("%!")) {
		t.Errorf("%v in the chart:\n%s", err, svg)
	}
}

func TestAChildThatHasEndedUsesNoMemory(t *testing.T) {
	child := exec.Command("true")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer child.Wait() //nolint:errcheck // it only removes the process
	testenv.Eventually(t, "the child has ended", func() bool {
		_, err := memory("status", "VmRSS", child.Process.Pid)
		return err != nil
	})
	for file, field := range map[string]string{"status": "VmRSS", "smaps_rollup": "Pss"} {
		if used, err := familyMemory(file, field, os.Getpid()); used == 0 || err != nil {
			t.Errorf("%s is %v MiB: %v", field, used, err)
		}
	}
}

func TestPercentilesAndVerdicts(t *testing.T) {
	var samples []time.Duration
	for i := 200; i > 0; i-- {
		samples = append(samples, time.Duration(i)*time.Millisecond)
	}
	ours := summarize("ours", samples)
	if ours.P50 != 100 || ours.P95 != 190 || ours.P99 != 0 {
		t.Errorf("got %+v", ours)
	}
	few, many := summarize("few", samples[1:]), summarize("many", slices.Repeat(samples, 5))
	if few.P95 != 0 || many.P99 != 198 {
		t.Errorf("got %+v and %+v", few, many)
	}
	var table strings.Builder
	peer := Times{Name: "peer", P50: 80}
	if err := writeTable(&table, []Row{ratioRow("a", ours, peer, 1.2), ratioRow("b", ours, peer, 2)}); err != nil {
		t.Fatal(err)
	}
	if lines := strings.Split(table.String(), "\n"); !strings.Contains(lines[2], "1.25×  | ≤ 1.2, MISSED") ||
		!strings.Contains(lines[3], "≤ 2, met") {
		t.Errorf("got\n%s", &table)
	}
}

func TestRaceTakesTurnsAndStopsAtAWrongAnswer(t *testing.T) {
	var order []string
	wrong := errors.New("wrong")
	entrant := func(name string) contender {
		return contender{name: name, do: func(int) error {
			order = append(order, name)
			return nil
		}, after: func(round int) error {
			return map[int]error{2: wrong}[round]
		}}
	}
	b := &bench{ctx: t.Context()}
	if _, err := b.race(1, 5, entrant("a"), entrant("b")); !errors.Is(err, wrong) ||
		!slices.Equal(order, []string{"a", "b", "b", "a", "a"}) {
		t.Errorf("got %v after %v", err, order)
	}
}
