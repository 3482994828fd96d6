//go:build linux

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/text/version"
)

// Row is one figure, with its target if it has one.
type Row struct {
	Work    string `json:"work"`
	Towline *Times `json:"towline,omitzero"`
	Peer    *Times `json:"peer,omitzero"`
	// Value is in Unit. With a Peer it is the ratio of the two medians.
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	// AtMost or AtLeast is the target for Value, and Met says whether it was.
	AtMost  *float64 `json:"at_most,omitzero"`
	AtLeast *float64 `json:"at_least,omitzero"`
	Met     *bool    `json:"met,omitzero"`
}

const times = "×"

func figure(work string, value float64, unit string) Row {
	return Row{Work: work, Value: value, Unit: unit}
}

func timedRow(work string, ours Times) Row {
	return Row{Work: work, Towline: &ours, Value: ours.P50, Unit: "ms"}
}

func ratioRow(work string, ours, peer Times, limit float64) Row {
	row := Row{Work: work, Towline: &ours, Peer: &peer, Value: ours.P50 / peer.P50, Unit: times}
	if limit > 0 {
		row = row.atMost(limit)
	}
	return row
}

func (r Row) atMost(limit float64) Row {
	r.AtMost, r.Met = &limit, new(r.Value <= limit)
	return r
}

func (r Row) atLeast(limit float64) Row {
	r.AtLeast, r.Met = &limit, new(r.Value >= limit)
	return r
}

// number gives about three significant digits, and no exponent.
func number(value float64) string {
	digits := 0
	if value != math.Trunc(value) {
		digits = min(3, max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))))
	}
	return strconv.FormatFloat(value, 'f', digits, 64)
}

func numberOrBlank(value float64) string {
	if value == 0 {
		return ""
	}
	return number(value)
}

func (r Row) result() string {
	if r.Unit == times {
		return fmt.Sprintf("%.2f%s", r.Value, times)
	}
	return strings.TrimSpace(number(r.Value) + " " + r.Unit)
}

func (r Row) target() string {
	if r.Met == nil {
		return ""
	}
	verdict := map[bool]string{true: "met", false: "MISSED"}[*r.Met]
	if r.AtMost != nil {
		return fmt.Sprintf("≤ %g, %s", *r.AtMost, verdict)
	}
	return fmt.Sprintf("≥ %g, %s", *r.AtLeast, verdict)
}

func (b *bench) report(out io.Writer, asJSON bool, chart string) error {
	if chart != "" {
		if err := os.WriteFile(chart, []byte(drawChart(b.rows)), 0o644); err != nil {
			return err
		}
	}
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(map[string]any{"version": version.String(), "machine": b.machine, "quick": b.quick,
			"rows": b.rows})
	}
	fmt.Fprintf(out, "Towline %s on %s. Times are in milliseconds.\n", version.String(), b.machine)
	if b.quick {
		fmt.Fprintln(out, "This was a quick run: the inputs were smaller than the rows say, and the figures mean little.")
	}
	fmt.Fprintln(out)
	return writeTable(out, b.rows)
}

// writeTable writes Markdown that also reads well as text.
func writeTable(out io.Writer, rows []Row) error {
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	line := func(cells ...string) { fmt.Fprintf(table, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	header := []string{"Work", "p50", "p95", "p99", "Broadcasts", "Peer's p50", "Result", "Target"}
	line(header...)
	line(slices.Repeat([]string{"---"}, len(header))...)
	for _, row := range rows {
		var p50, p95, p99, broadcasts, peer string
		if t := row.Towline; t != nil {
			p50, p95, p99 = number(t.P50), numberOrBlank(t.P95), numberOrBlank(t.P99)
			broadcasts = numberOrBlank(t.Broadcasts)
		}
		if row.Peer != nil {
			peer = number(row.Peer.P50) + " " + row.Peer.Name
		}
		line(row.Work, p50, p95, p99, broadcasts, peer, row.result(), row.target())
	}
	return table.Flush()
}

func describeMachine(scratch string) string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only on a bad pointer
	processor := runtime.GOARCH
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	if found := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); found != nil {
		processor = string(found[1])
	}
	kernel, _, _ := strings.Cut(unix.ByteSliceToString(name.Release[:]), "-")
	filesystem, _ := exec.Command("findmnt", "-no", "FSTYPE", "-T", scratch).Output()
	return fmt.Sprintf("%d cores (%s), Linux %s, %s, %s", runtime.NumCPU(), processor, kernel,
		cmp.Or(strings.TrimSpace(string(filesystem)), "an unknown filesystem"), runtime.Version())
}

// drawChart draws each ratio as a bar on a logarithmic scale, with a mark at its target.
func drawChart(rows []Row) string {
	const width, left, rowHeight, top, octave = 1040, 500, 22, 58, 60
	x := func(ratio float64) float64 { return left + octave*min(8, max(0, math.Log2(ratio)+3)) }
	ratios := slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.Peer == nil })
	height := top + rowHeight*len(ratios) + 12
	const title = "Towline's median time as a multiple of its peer's. " +
		"Left of 1× is faster; the black mark is the target."
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="22" font-size="14">%s</text>
`, width, height, title)
	for ratio := 0.125; ratio <= 32; ratio *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#ddd"/>`, x(ratio), top-4, height-8)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" text-anchor="middle" fill="#555">%g×</text>`+"\n",
			x(ratio), top-10, ratio)
	}
	for i, row := range ratios {
		y, colour := top+rowHeight*i, "#2b7bb9"
		if row.Met != nil && !*row.Met {
			colour = "#d9772b"
		}
		from, to := min(x(1), x(row.Value)), max(x(1), x(row.Value))
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s / %s</text>`,
			left-12, y+14, html.EscapeString(row.Work), html.EscapeString(row.Peer.Name))
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.0f" height="14" fill="%s"/>`,
			from, y+3, max(1, to-from), colour)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, width-8, y+14, row.result())
		if row.AtMost != nil {
			fmt.Fprintf(&svg, `<path d="M%.0f %dv18" stroke="#000" stroke-width="2"/>`, x(*row.AtMost), y+1)
		}
		svg.WriteByte('\n')
	}
	return svg.String() + "</svg>\n"
}
