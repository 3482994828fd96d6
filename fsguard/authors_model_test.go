//go:build linux

package fsguard_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/towline-dev/towline/fsguard"
)

const server = "server"

// modelChange is a path that has changed, and not landed. Empty content is no file.
type modelChange struct {
	content, base string
	// authors are those since a command first changed it, and before is what it was until then.
	authors []string
	before  *modelChange
	// byServer means that the background process has written to it.
	byServer bool
	rename   int
}

// model says what authorship should come to, for files in one directory.
type model struct {
	folder           files
	changes          map[string]*modelChange
	running, stopped map[string]bool
	// aside holds what has been set aside, as "path=content".
	aside   []string
	renames int
}

func (m *model) content(path string) string {
	if c := m.changes[path]; c != nil {
		return c.content
	}
	return m.folder[path]
}

func (m *model) view() files {
	view := maps.Clone(m.folder)
	for path, c := range m.changes {
		setFile(view, path, c.content)
	}
	return view
}

func setFile(in files, path, content string) {
	in[path] = content
	if content == "" {
		delete(in, path)
	}
}

func (m *model) write(path, content string, authors ...string) {
	c := m.changes[path]
	if c == nil {
		c = &modelChange{base: m.folder[path]}
	} else if len(c.authors) == 0 && authors[0] != server {
		c.before = new(*c)
	}
	if len(c.authors) > 0 || !slices.Equal(authors, list(server)) {
		c.authors = slices.Compact(slices.Sorted(slices.Values(append(c.authors, authors...))))
	}
	c.content, m.changes[path] = content, c
	if content == "" && c.base == "" && c.before == nil {
		delete(m.changes, path)
	}
}

func (m *model) rename(who, from, to string) {
	authors, content := list(who), m.content(from)
	var earlier []int
	for _, path := range list(from, to) {
		if c := m.changes[path]; c != nil && c.rename != 0 {
			earlier = append(earlier, c.rename)
		}
	}
	if c := m.changes[from]; c != nil {
		authors = append(authors, c.authors...)
	}
	m.write(to, content, authors...)
	m.write(from, "", who)
	m.renames++
	for path, c := range m.changes {
		if path == from || path == to || slices.Contains(earlier, c.rename) {
			c.rename = m.renames
		}
	}
}

// units returns the sets of paths that have one fate, and that who has a part in.
func (m *model) units(who string) (units [][]string) {
	byName := map[string][]string{}
	for path, c := range m.changes {
		name := path
		if c.rename != 0 {
			name = fmt.Sprint(c.rename)
		}
		byName[name] = append(byName[name], path)
	}
	for _, unit := range byName {
		if slices.Contains(m.authorsOf(unit), who) {
			units = append(units, unit)
		}
	}
	return units
}

func (m *model) authorsOf(unit []string) (authors []string) {
	for _, path := range unit {
		authors = append(authors, m.changes[path].authors...)
	}
	return slices.Compact(slices.Sorted(slices.Values(authors)))
}

func anyOf(authors []string, set map[string]bool) bool {
	return slices.ContainsFunc(authors, func(who string) bool { return set[who] })
}

// end ends a command, and returns the paths that it changes in the folder.
func (m *model) end(who string, stopped bool) (landed []string) {
	delete(m.running, who)
	m.stopped[who] = stopped
	for _, unit := range m.units(who) {
		authors := m.authorsOf(unit)
		serverWritesAll := !slices.ContainsFunc(unit, func(path string) bool {
			return !m.changes[path].byServer || !slices.Contains(m.changes[path].authors, server)
		})
		otherStopped := slices.ContainsFunc(authors, func(a string) bool { return a != who && m.stopped[a] })
		for _, path := range unit {
			c := m.changes[path]
			switch {
			case anyOf(authors, m.running):
				c.authors = append(c.authors, slices.DeleteFunc(slices.Clone(authors), func(a string) bool { return a == server })...)
			case stopped && serverWritesAll && !otherStopped:
				c.authors, c.before, c.rename = nil, nil, 0
				if c.content == "" && c.base == "" {
					delete(m.changes, path)
				}
			case anyOf(authors, m.stopped):
				m.setAside(path)
			case m.land(path):
				landed = append(landed, path)
			}
		}
	}
	slices.Sort(landed)
	return landed
}

func (m *model) setAside(path string) {
	c := m.changes[path]
	if c.content != "" || c.base != "" {
		m.aside = append(m.aside, path+"="+c.content)
	}
	m.changes[path] = c.before
	if c.before == nil {
		delete(m.changes, path)
	}
}

// land reports whether it changed the folder. The agent's change wins over the owner's.
func (m *model) land(path string) bool {
	c := m.changes[path]
	delete(m.changes, path)
	if c.content == c.base && (c.base == "" || c.base != m.folder[path]) {
		return false
	}
	changed := c.content != "" || m.folder[path] != ""
	setFile(m.folder, path, c.content)
	return changed
}

// play takes random steps in a workspace and in its model.
type play struct {
	*bench
	*model
	dice     *rand.Rand
	commands []author
	names    []string
	server   author
	// undoable is the last commit of a command, with the folder before and after it.
	undoable struct {
		task          string
		paths         []string
		before, after files
	}
}

func (p *play) step(n int) string {
	path, other := fmt.Sprint("f", p.dice.IntN(6)), fmt.Sprint("f", p.dice.IntN(6))
	text := fmt.Sprint("<", n, ">")
	roll := p.dice.IntN(20)
	switch {
	case len(p.commands) == 0 || roll < 4 && len(p.commands) < 4:
		name := fmt.Sprint("command ", n)
		p.commands, p.names = append(p.commands, p.begin(name)), append(p.names, name)
		p.running[name] = true
		return name + " begins"
	case roll < 11:
		return p.commandWrites(path, other, text)
	case roll < 14:
		return p.commandEnds(p.dice.IntN(3) == 0)
	case roll < 16:
		p.server.do(fmt.Sprintf("echo -n '%s' >> %s", text, path))
		p.model.write(path, p.content(path)+text, server)
		p.model.changes[path].byServer = true
		return "the server appends to " + path
	case roll == 16:
		fsguard.LandBackground(p.Workspace)
		for path, c := range p.model.changes {
			if len(c.authors) == 0 {
				p.land(path)
			}
		}
		return "the server goes quiet"
	case roll == 17 && p.model.changes[path] == nil:
		p.bench.write(path, text)
		p.model.folder[path] = text
		return "a file operation writes " + path
	case roll == 18 && (p.model.changes[path] == nil || p.model.changes[path].base != ""):
		p.owner(fmt.Sprintf("echo -n '%s' > ../saved; mv ../saved %s", text, path))
		p.Refresh()
		p.model.folder[path] = text
		return "the owner saves " + path
	}
	return p.undo()
}

func (p *play) commandWrites(path, other, text string) string {
	i := p.dice.IntN(len(p.commands))
	script := fmt.Sprintf("echo -n '%s' >> %s", text, path)
	switch roll := p.dice.IntN(5); {
	case roll == 0 && p.content(path) != "":
		script = "rm " + path
		p.model.write(path, "", p.names[i])
	case roll == 1 && p.content(path) != "" && path != other:
		script = "mv " + path + " " + other
		p.rename(p.names[i], path, other)
	default:
		p.model.write(path, p.content(path)+text, p.names[i])
	}
	p.commands[i].do(script)
	return p.names[i] + ": " + script
}

func (p *play) commandEnds(stopped bool) string {
	i := p.dice.IntN(len(p.commands))
	command, name := p.commands[i], p.names[i]
	p.commands, p.names = slices.Delete(p.commands, i, i+1), slices.Delete(p.names, i, i+1)
	before := maps.Clone(p.model.folder)
	landed := p.end(name, stopped)
	if stopped {
		must(command.SetAside("timeout"))
		return name + " times out"
	}
	outcome := must(command.Commit())
	if outcome.Commit != "" {
		isSame := func(path string) bool { return before[path] == p.model.folder[path] }
		equal(p.t, "what "+name+" committed", fmt.Sprint(slices.DeleteFunc(outcome.Changed, isSame)),
			fmt.Sprint(slices.DeleteFunc(slices.Clone(landed), isSame)))
		p.undoable.task, p.undoable.paths = name, landed
		p.undoable.before, p.undoable.after = before, maps.Clone(p.model.folder)
	}
	return name + " exits"
}

// undo takes back the task of the last command that committed, unless its files have changed since.
func (p *play) undo() string {
	u := &p.undoable
	changedSince := func(path string) bool { return p.model.changes[path] != nil || p.model.folder[path] != u.after[path] }
	if u.task == "" || slices.ContainsFunc(u.paths, changedSince) {
		return "nothing"
	}
	must(p.Owner().Undo(fsguard.Selection{Task: u.task}))
	for _, path := range u.paths {
		setFile(p.model.folder, path, u.before[path])
	}
	task := u.task
	u.task = ""
	return "undo of " + task
}

func (p *play) checkSetAside() {
	var aside []string
	for _, change := range must(p.Owner().Changes()) {
		if change.State == fsguard.SetAside {
			_, after, err := p.Owner().Contents(change)
			check(p.t, err)
			aside = append(aside, change.Path+"="+string(after))
		}
	}
	equal(p.t, "what is set aside", slices.Sorted(slices.Values(aside)), slices.Sorted(slices.Values(p.aside)))
}

func TestRandomAuthorsMatchTheirModel(t *testing.T) {
	for _, seed := range append(seeds(), 5, 7) { // in these two, a stopped command shares files with the server
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			start := files{"f0": "zero", "f1": "one", "f2": "two"}
			b := newBench(t, start, onTmpfs(".", "64m"))
			fsguard.StopQuietClock(b.Workspace)
			m := &model{
				folder: maps.Clone(start), changes: map[string]*modelChange{},
				running: map[string]bool{}, stopped: map[string]bool{},
			}
			p := &play{bench: b, model: m, dice: rand.New(rand.NewPCG(seed, 3)), server: b.process(server)}
			for n := range 250 {
				t.Log(p.step(n))
				b.holds(m.folder)
				b.shows(m.view())
			}
			p.checkSetAside()

			// A restart lands what only the server has written.
			b.restart()
			for path, c := range m.changes {
				if len(c.authors) == 0 {
					m.land(path)
				}
			}
			b.holds(m.folder)
		})
	}
}
