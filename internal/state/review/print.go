//go:build linux

package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// Style says how [Review.Text] writes.
type Style struct {
	Colour bool
	// Stat leaves out the diffs.
	Stat bool
	// ForAgent leaves out the commands and the owner's choices.
	ForAgent bool
}

const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// listedCommands is how many of the latest commands the text has.
const listedCommands = 30

type printer struct {
	Style
	strings.Builder
	// state is that of the whole review. A row says its own only if it differs.
	state fsguard.State
}

// Text returns the review for a terminal or a model: an overview, and then the diffs. It is safe to print.
func (r *Review) Text(style Style) string {
	p := &printer{Style: style, state: cmp.Or(r.state(), r.Task.State)}
	if p.state == fsguard.Held {
		p.state = fsguard.Pending
	}
	p.title(r)
	p.overview(r.Part)
	p.clashes(r.Clashes)
	for _, aside := range r.SetAside {
		p.aside(aside)
	}
	if !p.ForAgent {
		p.commands(r.Commands)
	}
	if p.Stat {
		return p.String()
	}
	for _, clash := range r.Clashes {
		p.sides(clash)
	}
	p.diffs(r.Part, "")
	for _, aside := range r.SetAside {
		p.diffs(aside.Part, ", set aside as "+aside.Group)
	}
	return p.String()
}

func (p Part) state() (state fsguard.State) {
	for _, file := range slices.Concat(p.Files, p.Held) {
		state = moreUrgent(state, file.State)
	}
	for _, fold := range p.Folds {
		state = moreUrgent(state, fold.State)
	}
	for _, repository := range p.Git {
		state = moreUrgent(state, repository.State)
	}
	return state
}

// line adds text, which is escaped already.
func (p *printer) line(format string, args ...any) {
	p.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
}

func (p *printer) paint(colour, text string) string {
	if !p.Colour || text == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (p *printer) heading(text string) { p.line("\n%s", p.paint(bold, text)) }

// StateName returns a state in the owner's words.
func StateName(state fsguard.State) string {
	names := map[fsguard.State]string{
		"": "no changes", fsguard.Pending: "waiting", fsguard.Committed: "applied", fsguard.SetAside: "set aside",
	}
	return cmp.Or(names[state], string(state))
}

func (p *printer) title(r *Review) {
	name := "Task " + safetext.Line(r.Task.Label)
	if r.Task.Label == "" {
		name = "Tasks " + safetext.Line(strings.Join(r.Tasks, ", "))
	}
	when := ""
	if !r.Task.Updated.IsZero() && !p.ForAgent {
		when = ", " + r.Task.Updated.Local().Format("2006-01-02 15:04")
	}
	p.line("%s (%s%s)", p.paint(bold, name), StateName(p.state), when)
	facts := []string{strings.TrimSpace(count(r.Task.Files, "file") + " " + p.counts(r.Task.Added, r.Task.Removed))}
	if len(r.Held) > 0 {
		facts = append(facts, p.paint(yellow, fmt.Sprint(len(r.Held), " held")))
	}
	if len(r.Clashes) > 0 {
		facts = append(facts, p.paint(red, fmt.Sprint(len(r.Clashes), " clashing")))
	}
	if len(r.SetAside) > 0 {
		facts = append(facts, p.paint(yellow, "some set aside"))
	}
	if r.Task.Folded > 0 {
		facts = append(facts, fmt.Sprint(r.Task.Folded, " more folded"))
	}
	if r.Task.Commits > 0 {
		facts = append(facts, count(r.Task.Commits, "git commit"))
	}
	p.line("%s", strings.Join(facts, ", "))
}

func (p *printer) counts(added, removed int) string {
	var parts []string
	if added > 0 {
		parts = append(parts, p.paint(green, fmt.Sprint("+", added)))
	}
	if removed > 0 {
		parts = append(parts, p.paint(red, fmt.Sprint("-", removed)))
	}
	return strings.Join(parts, " ")
}

func (p *printer) overview(part Part) {
	p.files("Files", part.Files)
	p.files("Held until the owner applies them", part.Held)
	if len(part.Folds) > 0 {
		p.heading("Folded")
	}
	for _, fold := range part.Folds {
		p.fold(fold)
	}
	for _, repository := range part.Git {
		p.repository(repository)
	}
}

func (p *printer) files(heading string, files []File) {
	if len(files) == 0 {
		return
	}
	p.heading(heading)
	const widestColumn = 48
	width := 0
	for _, file := range files {
		width = max(width, min(widestColumn, len(file.name())))
	}
	for _, file := range files {
		notes := p.rowNotes(file.Row, file.notes())
		details := strings.TrimSpace(p.counts(file.Added, file.Removed) + "  " + notes)
		p.line("  %-8s  %-*s  %s", file.Kind, width, file.name(), details)
	}
}

func (f File) name() string {
	if f.From != "" {
		return safetext.Line(f.From + " -> " + f.slashed())
	}
	return safetext.Line(f.slashed())
}

func (f File) notes() []string {
	notes := slices.Clone(f.Notes)
	if f.Within != "" && f.State != fsguard.Held && f.Clash == "" {
		notes = append(notes, "edited by hand")
	}
	if f.Generated {
		notes = append(notes, "generated or ignored")
	}
	if f.Unread {
		notes = append(notes, "not read among so many; give its path")
	}
	if len(f.SharedWith) > 0 {
		notes = append(notes, "also changed by "+strings.Join(f.SharedWith, ", "))
	}
	return notes
}

// rowNotes adds what sets a row apart from the rest to its other notes.
func (p *printer) rowNotes(row Row, notes []string) string {
	if row.State != p.state && row.State != fsguard.Held && row.State != fsguard.SetAside {
		notes = append(notes, StateName(row.State))
	}
	parts := []string{p.paint(faint, safetext.Line(strings.Join(notes, "; ")))}
	if row.Reason != "" {
		parts = append(parts, p.paint(yellow, "held: "+safetext.Line(row.Reason)))
	}
	if row.Clash != "" {
		parts = append(parts, p.paint(red, "clashes"))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

func (p *printer) fold(fold Fold) {
	var counts []string
	kinds := []fsguard.Kind{fsguard.Added, fsguard.Modified, fsguard.Deleted}
	for i, n := range []int{fold.Added, fold.Modified, fold.Deleted} {
		if n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", kinds[i]))
		}
	}
	name := safetext.Line(fold.Path) + "/"
	if fold.Path == "." {
		name = "single files"
	}
	files := cmp.Or(strings.Join(counts, ", "), "no files")
	p.line("  %s  %s  %s", name, files, p.rowNotes(fold.Row, []string{fold.Why}))
}

func (p *printer) repository(r Repository) {
	if len(r.Refs)+len(r.Notes)+len(r.Waiting) == 0 {
		return
	}
	p.line("\n%s  %s", p.paint(bold, "Git, in "+safetext.Line(r.Path)), p.rowNotes(r.Row, nil))
	for _, ref := range r.Refs {
		name, from, to := shortRef(ref.Name), shortRef(ref.From), shortRef(ref.To)
		switch {
		case from == "":
			p.line("  %s is new, at %s", name, to)
		case to == "":
			p.line("  %s is deleted, and was at %s", name, from)
		default:
			p.line("  %s moves from %s to %s", name, from, to)
		}
	}
	for _, commit := range r.Commits {
		subject, body, _ := strings.Cut(commit.Message, "\n")
		p.line("  %s %s  %s", p.paint(yellow, shortRef(commit.ID)), safetext.Line(subject),
			p.paint(faint, safetext.Line(commit.Author)))
		for line := range strings.Lines(strings.TrimSpace(body)) {
			p.line("          %s", safetext.Line(strings.TrimRight(line, "\r\n")))
		}
	}
	for _, note := range append(slices.Clone(r.Notes), r.Clash) {
		if note != "" {
			p.line("  %s", p.paint(faint, safetext.Line(note)))
		}
	}
}

func shortRef(name string) string {
	if objectID().MatchString(name) {
		return name[:7]
	}
	return safetext.Line(strings.TrimPrefix(strings.TrimPrefix(name, "refs/heads/"), "refs/"))
}

func (p *printer) clashes(clashes []Clash) {
	if len(clashes) > 0 {
		p.heading("Clashes")
	}
	for _, clash := range clashes {
		p.line("  %s: %s", p.paint(red, safetext.Line(clash.Path)), safetext.Line(clash.Clash))
		if !p.ForAgent {
			p.WriteString(clash.Choices())
		}
	}
}

// Choices returns the commands that settle a clash, to be run at the top of the folder. It is safe to print.
func (c Clash) Choices() string {
	name := c.Path
	if strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	name = safetext.Line(shellescape.Quote(name))
	mine, agents := "discard "+name, "apply --overwrite "+name
	switch {
	case c.State == fsguard.Conflict:
		mine, agents = "apply --conflicts "+name, "discard --conflicts "+name
	case c.Group != "":
		mine, agents = mine+" --group "+c.Group, agents+" --group "+c.Group
	}
	choices := "    keep yours:        towline " + mine + "\n"
	if c.CanOverwrite || c.State == fsguard.Conflict {
		choices += "    take the agent's:  towline " + agents + "\n"
	}
	return choices + "    or leave it, and both versions stay\n"
}

func (p *printer) aside(aside Aside) {
	p.heading("Set aside as " + aside.Group + ": " + safetext.Line(aside.Request))
	p.line("  %s", safetext.Line(aside.Reason))
	if !p.ForAgent {
		p.line("  towline apply --group %[1]s, or towline discard --group %[1]s", aside.Group)
	}
	inner := &printer{Style: p.Style, state: fsguard.SetAside}
	inner.overview(aside.Part)
	for line := range strings.Lines(inner.String()) {
		if line != "\n" {
			p.WriteString("  " + line)
		}
	}
}

func (p *printer) commands(commands []Command) {
	if len(commands) == 0 {
		return
	}
	p.heading("Commands")
	if earlier := len(commands) - listedCommands; earlier > 0 {
		p.line("  %s", p.paint(faint, count(earlier, "earlier command")+"; --json has all"))
		commands = commands[earlier:]
	}
	for _, c := range commands {
		end := ""
		switch {
		case c.Error != "":
			end = p.paint(red, safetext.Line(c.Error))
		case !c.Ended:
			end = p.paint(yellow, "not finished")
		case c.Background:
			end = p.paint(faint, "in the background")
		case c.ExitCode != nil && *c.ExitCode != 0:
			end = p.paint(red, fmt.Sprint("exit ", *c.ExitCode))
		}
		p.line("  %s  %s  %s", p.paint(faint, c.Time.Local().Format(time.TimeOnly)), safetext.Short(c.Text, 200), end)
	}
}

func (p *printer) sides(clash Clash) {
	name, owners := safetext.Line(clash.Path), "your"
	if p.ForAgent {
		owners = "the owner's"
	}
	if clash.State == fsguard.Conflict {
		p.diff(name+", from the present version to "+owners+" kept one", clash.Yours)
		return
	}
	p.diff(name+", "+owners+" change", clash.Yours)
	p.diff(name+", the agent's change", clash.Agents)
}

func (p *printer) diffs(part Part, suffix string) {
	for _, file := range slices.Concat(part.Held, part.Files) {
		if file.Hunks != "" && file.Clash == "" && !file.Generated {
			p.diff(file.name()+suffix, file.Diff)
		}
	}
}

func (p *printer) diff(title string, d Diff) {
	p.line("\n%s  %s", p.paint(bold, "=== "+title), p.paint(faint, safetext.Line(strings.Join(d.Notes, "; "))))
	colours := map[byte]string{'+': green, '-': red, '@': cyan, '\\': faint}
	for line := range strings.Lines(d.Hunks) {
		text := safetext.Block(strings.TrimSuffix(line, "\n"))
		if colour := colours[line[0]]; colour != "" {
			text = p.paint(colour, text)
		}
		p.WriteString(text + "\n")
	}
}
