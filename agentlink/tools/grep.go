package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

const (
	defaultMatches = 200
	// wholeMatch has room for all that the daemon gives of a line, which it cuts around the match.
	wholeMatch = 1100
)

type grepInput struct {
	Pattern    string `arg:"pattern,required" doc:"A regular expression in RE2 syntax (no lookaround or backreferences), matched against each line."`
	Path       string `arg:"path" doc:"The file or directory to search; by default the whole workspace."`
	Glob       string `arg:"glob" doc:"Search only the files that match this, such as *.go or *.{ts,tsx}."`
	IgnoreCase bool   `arg:"ignore_case" doc:"Match either letter case."`
	Literal    bool   `arg:"literal" doc:"Take the pattern as plain text."`
	Context    int    `arg:"context" doc:"How many lines to show before and after each match."`
	Ignored    bool   `arg:"ignored" doc:"Include files that git ignores."`
	Limit      int    `arg:"limit" doc:"The most matches or files to show; 200 by default."`
	Charset    string `arg:"charset" doc:"The files' encoding if they are not Unicode, such as gbk, shift_jis or windows-1251."`
	Output     string `arg:"output" doc:"lines (the default), files for only their names, or count for path:count."`
	Multiline  bool   `arg:"multiline" doc:"Let a match span lines. A dot then matches a line break too, so prefer .*? to .*"`
}

func (r *run) grep(ctx context.Context, in grepInput) error {
	if strings.Contains(in.Glob, ",*") && !strings.ContainsAny(in.Glob, "{!") { // a list such as *.go,*.md
		in.Glob = "{" + in.Glob + "}"
	}
	matches, truncated, err := search(ctx, r.room, r.client.Grep, agentlink.Search{
		Pattern: in.Pattern, Path: in.Path, Glob: in.Glob, IgnoreCase: in.IgnoreCase, Literal: in.Literal,
		Context: in.Context, Ignored: in.Ignored, Charset: in.Charset, Output: in.Output, Multiline: in.Multiline,
		Limit: min(cmp.Or(in.Limit, defaultMatches), mostListed),
	})
	if err != nil {
		return err
	}
	item := (&matchPrinter{matches: matches, separate: in.Context > 0}).print
	switch in.Output {
	case protocol.OutputFiles:
		item = func(i int) string { return visible(matches[i].Path) }
	case protocol.OutputCount:
		item = func(i int) string { return fmt.Sprintf("%s:%d", visible(matches[i].Path), matches[i].Count) }
	}
	none := nothingFound("No matches in text files.", in.Ignored)
	r.sayList(len(matches), truncated, none, "Narrow the pattern, path or glob, or raise limit.", item)
	return nil
}

// matchPrinter writes matches in order, as grep does, and each line once.
type matchPrinter struct {
	matches []protocol.Match
	// separate puts "--" between lines that are not neighbours.
	separate bool
	// shown is the last line of the current file that has been written.
	shown int
}

func (p *matchPrinter) print(i int) string {
	m := p.matches[i]
	if i > 0 && p.matches[i-1].Path != m.Path {
		p.shown = 0
	}
	var lines []string
	add := func(first int, mark rune, width int, texts []string) {
		for j, text := range texts {
			if number := first + j; number > p.shown {
				p.shown = number
				prefix := fmt.Sprintf("%s%c%d%c", visible(m.Path), mark, number, mark)
				lines = append(lines, prefix+shortLine(text, width))
			}
		}
	}
	first, last := m.Line-len(m.Before), max(m.Line, m.EndLine)
	if p.separate && i > 0 && (p.shown == 0 || first > p.shown+1) {
		lines = append(lines, "--")
	}
	add(first, '-', longestMatch, m.Before)
	add(m.Line, ':', wholeMatch, strings.Split(m.Text, "\n"))
	if p.shown < last {
		lines = append(lines, fmt.Sprintf("[The match goes on to line %d.]", last))
	}
	after := m.After
	if i+1 < len(p.matches) && p.matches[i+1].Path == m.Path {
		after = after[:min(len(after), max(p.matches[i+1].Line-last-1, 0))]
	}
	add(last+1, '-', longestMatch, after)
	return strings.Join(lines, "\n")
}
