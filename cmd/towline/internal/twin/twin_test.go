//go:build linux

package twin

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aymanbagabas/go-udiff"
)

// slowStep is how long a step may take before the log mentions it.
const slowStep = 5 * time.Second

// secret is in every hidden file and credential of testdata/home.txtar.
const secret = "MADE-UP-SECRET"

// searchForSecrets prints each place where the agent can read the secret, given the owner's home. The brackets keep
// the pattern from matching a record of the command.
const searchForSecrets = `pattern='MADE-UP-SECRE[T]'
grep -rlsD skip "$pattern" . %q "$HOME" || true
env | grep "$pattern" || true
git config --list 2>&1 | grep "$pattern" || true`

// isWatched succeeds if some process has an inotify watch on the path. A watcher that polls has none.
const isWatched = `grep -qs "^inotify.* ino:$(printf %%x "$(stat -c %%i %q)") " /proc/[0-9]*/fdinfo/*`

// side is one of the twins. It carries out the steps that differ between them.
type side interface {
	up(options string) error
	agent(script string) (output string, err error)
	start(script string) error
	stopped(script string) error
	fileOperation(request) error
	towline(args, instead string) error
	close()
}

// compareTwins runs a scenario in a plain folder and then through Towline. Both use one path, so that whatever a
// tool records of it can be compared byte for byte.
func compareTwins(t *testing.T, s *scenario, binary, image string) {
	root, err := os.MkdirTemp("", "twin-")
	must(t, err)
	t.Cleanup(func() { removeTree(t, root) })
	want := recordPlain(s, newMachine(t, s, root))
	checkShared(s, &shared{machine: newMachine(t, s, root), binary: binary, image: image}, want)
}

// record is what the plain folder gave.
type record struct {
	outputs map[step]string
	states  map[step]string // before each of the owner's commands
	final   string
}

func recordPlain(s *scenario, m *machine) record {
	t := m.t
	p := &plain{machine: m}
	defer p.close()
	r := record{outputs: map[step]string{}, states: map[step]string{}}
	var err error
	for _, step := range s.steps {
		if step.verb == "owner" {
			r.states[step], err = m.state(s)
			must(t, err)
		}
		r.outputs[step], err = perform(m, p, step)
		if err != nil {
			t.Fatalf("the scenario fails in a plain folder, at %v\n%v", step, err)
		}
	}
	r.final, err = m.state(s)
	must(t, err)

	// With nothing to stop it, the search must find every kind of secret.
	found, err := p.agent(fmt.Sprintf(searchForSecrets, m.home))
	must(t, err)
	for _, place := range []string{"./.env", "/.cargo/credentials.toml", "NPM_TOKEN=", ".extraheader="} {
		if !strings.Contains(found, place) {
			t.Fatalf("the search for secrets misses %s in a plain folder:\n%s", place, found)
		}
	}
	return r
}

func checkShared(s *scenario, side *shared, want record) {
	t := side.t
	defer side.close()
	// A background process's changes land a moment after it makes them.
	awaitState := func(when, want string) {
		eventually(t, func() error {
			got, err := side.state(s)
			if err != nil {
				return fmt.Errorf("%s\n%w", when, err)
			}
			return difference("the folder differs "+when, want, got)
		})
	}
	for _, step := range s.steps {
		if step.verb == "owner" {
			awaitState("before "+step.String(), want.states[step])
		}
		output, err := perform(side.machine, side, step)
		if err != nil {
			t.Fatalf("only through Towline does this fail: %v\n%v", step, err)
		}
		if err := difference("the output differs at "+step.String(), want.outputs[step], output); err != nil {
			t.Error(err)
		}
		if step.verb == "up" {
			checkSecrets(side)
		}
	}
	awaitState("at the end", want.final)
	checkSecrets(side)
}

func checkSecrets(side *shared) {
	found, err := side.agent(fmt.Sprintf(searchForSecrets, side.home))
	must(side.t, err)
	if found != "" {
		side.t.Errorf("the agent can read secrets:\n%s", found)
	}
}

func difference(what, plain, shared string) error {
	if plain == shared {
		return nil
	}
	return fmt.Errorf("%s\n%s", what, udiff.Unified("plain", "towline", plain, shared))
}

// perform carries out a step, and returns the output that the twins must agree on.
func perform(m *machine, on side, s step) (string, error) {
	defer func(start time.Time) {
		if took := time.Since(start); took > slowStep {
			m.t.Logf("%s took %v on the %T side", s.where, took.Round(time.Second), on)
		}
	}(time.Now())
	await := func(script string) {
		eventually(m.t, func() error {
			_, err := on.agent(script)
			if err != nil {
				log, _ := on.agent(`tail -n 20 "$LOG"`) // only to explain the failure
				return fmt.Errorf("gave up on the %T side at %v\n%w\n%s", on, s, err, log)
			}
			return nil
		})
	}
	path, rest, _ := strings.Cut(s.text, " ")
	switch s.verb {
	case "owner":
		return m.run(s.text)
	case "up":
		return "", on.up(s.text)
	case "agent":
		return on.agent(s.text)
	case "write":
		return "", on.fileOperation(request{Type: "fs.write", Path: path, Content: rest + "\n"})
	case "edit":
		before, after, _ := strings.Cut(rest, " ")
		return "", on.fileOperation(request{Type: "fs.edit", Path: path, Old: before, New: after})
	case "rename":
		return "", on.fileOperation(request{Type: "fs.rename", Path: path, To: rest})
	case "remove":
		return "", on.fileOperation(request{Type: "fs.remove", Path: path})
	case "start":
		return "", on.start(`exec >"$LOG"; ` + strict + s.text)
	case "stopped":
		return "", on.stopped(s.text)
	case "towline":
		args, instead, _ := strings.Cut(s.text, " => ")
		return "", on.towline(args, instead)
	case "await":
		await(s.text)
		return "", nil
	case "watched":
		for path := range strings.FieldsSeq(s.text) {
			await(fmt.Sprintf(isWatched, path))
		}
		return "", nil
	}
	return "", errors.New("there is no such step")
}
