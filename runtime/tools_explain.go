//go:build linux

package runtime

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	// maxExplained bounds what is searched of each stream of a failed command.
	maxExplained = 8 << 10
	// maxNamed bounds the tools, paths or environments that one result tells of.
	maxNamed = 3
)

// probing marks the context of a command that the sandbox runs for itself.
type probing struct{}

// strandedVenvs returns the virtual environments that work for the owner and not in the sandbox.
// Only an image knows what it has, so it is asked if the answer may matter.
func (s *Sandbox) strandedVenvs(
	ctx context.Context, venvs []toolchain.Venv, behind []string, ask bool,
) (stranded []toolchain.Venv) {
	for _, venv := range venvs {
		waiting := slices.ContainsFunc(behind, func(target string) bool { return overlaps(target, venv.Bin) })
		works := venv.Shown && !waiting
		if s.config.Kind == Docker && subpath.WithinAny(venv.Bin, systemDirs) {
			works = !ask || s.hasProgram(ctx, venv.Dir+"/bin/python")
		}
		if !works {
			stranded = append(stranded, venv)
		}
	}
	return stranded
}

func (s *Sandbox) hasProgram(ctx context.Context, path string) bool {
	exit, err := s.Exec(context.WithValue(ctx, probing{}, true), Command{Script: "test -x " + shellescape.Quote(path)})
	return err == nil && exit.Code == 0
}

// protect adds the variables that keep tools from replacing a stranded environment, which they take
// for broken. uv looks for the Python that it is told to use before it removes anything.
func protect(stranded []toolchain.Venv, env map[string]string) map[string]string {
	inProject := slices.ContainsFunc(stranded, func(venv toolchain.Venv) bool {
		return exists(filepath.Dir(venv.Dir) + "/pyproject.toml")
	})
	if !inProject {
		return env
	}
	protected := map[string]string{
		"UV_PYTHON":                     "/the-owners-python-is-not-in-the-sandbox",
		"POETRY_VIRTUALENVS_IN_PROJECT": "false",
	}
	maps.Copy(protected, env)
	return protected
}

func (s *Sandbox) explainStranded(stranded []toolchain.Venv) (notices []string) {
	for _, venv := range stranded[:min(len(stranded), maxNamed)] {
		dir, _ := subpath.Relative(venv.Dir, s.config.Folder)
		fix := "--mount " + shellescape.Quote(filepath.Dir(venv.Bin))
		if subpath.WithinAny(venv.Bin, systemDirs) {
			fix = "an --image that has it"
		}
		notices = append(notices, fmt.Sprintf("The virtual environment %q needs the Python in %q, which the sandbox "+
			"lacks. It works for the owner, so do not replace it: ask them for %s. Until then uv is kept from "+
			"choosing a Python, and needs --python in other projects.", dir, venv.Bin, fix))
	}
	return notices
}

func explainBehind(behind []string, err error) []string {
	if err != nil {
		return []string{fmt.Sprintf("The owner's toolchains have changed, and the sandbox may have older ones: %v. "+
			"Ask the owner to start Towline again.", err)}
	}
	if len(behind) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The owner's toolchains have changed at %q, so a tool may be missing or of another "+
		"version. The sandbox takes the change once nothing runs in it: stop background processes and close shells.",
		behind[:min(len(behind), maxNamed)])}
}

var scriptWord = lazy.Regexp(`[\w./+-]+`)

// explainMissing is for a script that names a program of the owner's which the sandbox lacks. It may
// well succeed, with another program of that name.
func explainMissing(script string, missing map[string]string) (notices []string) {
	if len(missing) == 0 {
		return nil
	}
	words := scriptWord().FindAllString(script, -1)
	slices.Sort(words)
	for _, word := range slices.Compact(words) {
		if path, lacks := missing[word]; lacks && len(notices) < maxNamed {
			notices = append(notices, fmt.Sprintf("The owner's %s is %q, which the sandbox does not show, so here it "+
				"is missing or another version. Ask the owner for --mount %s.", word, path, shellescape.Quote(path)))
		}
	}
	return notices
}

var refusedLogin = lazy.Regexp(
	`(?i)\b(E?40[134]|ENEEDAUTH)\b|unauthori[sz]ed|authenticat|forbidden|credential|no token|log ?in\b`)

// explainWithheld is for a script that names a program which goes without a setting of the owner's. It
// tells of that once, and again on each failure. Of a credential it tells only if a server may have refused.
func (t *tools) explainWithheld(script string, plan *toolchain.Plan, exit *Exit, output *Output) (notices []string) {
	if len(plan.Withheld) == 0 {
		return nil
	}
	named := map[string]bool{}
	for _, word := range scriptWord().FindAllString(script, -1) {
		named[filepath.Base(word)] = true
	}
	refused := false
	if exit.Code != 0 && output != nil {
		view := output.View(maxExplained)
		refused = refusedLogin().Match(view.Stderr) || refusedLogin().Match(view.Stdout)
	}
	for _, w := range plan.Withheld {
		concerned := slices.ContainsFunc(w.Programs, func(program string) bool { return named[program] })
		if !concerned || w.Credential && !refused || len(notices) == maxNamed {
			continue
		}
		if _, told := t.told.LoadOrStore(w.Notice, true); !told || exit.Code != 0 {
			notices = append(notices, w.Notice)
		}
	}
	return notices
}

var (
	absolutePath = lazy.Regexp(`/[^\s:'"‘’,()]+`)
	notThere     = lazy.Regexp(`(?i)no such file|not found|bad interpreter`)
	notLoaded    = lazy.Regexp(`error while loading shared libraries: [^\s:]+|symbol lookup error`)
	notWritable  = lazy.Regexp(`(?i)read-only file system|EROFS`)
)

// explainFailure reads a failed command's complaints. It does not look for the paths on the host,
// which would tell the agent what the owner has there.
func (s *Sandbox) explainFailure(script string, code int, view View, plan *toolchain.Plan) []string {
	inTool := func(path string) bool {
		return slices.ContainsFunc(plan.Mounts, func(m toolchain.Mount) bool { return subpath.Within(path, m.Target) })
	}
	couldNotRun := code == 126 || code == 127
	text := string(view.Stderr) + "\n" + string(view.Stdout)
	for line := range strings.Lines(text) {
		paths := absolutePath().FindAllString(line, maxNamed)
		if len(paths) == 0 && !couldNotRun {
			continue
		}
		if notWritable().MatchString(line) && slices.ContainsFunc(paths, inTool) {
			return []string{"The owner's toolchains are read-only here. Install into the project or the home, " +
				"or ask the owner to install it: it then appears in the sandbox."}
		}
		if couldNotRun && notLoaded().MatchString(line) {
			return []string{"A program lacks one of its libraries. If it works for the owner, ask them to --mount " +
				"the directory that has the library."}
		}
		if !notThere().MatchString(line) {
			continue
		}
		if notices := explainMissing(line, plan.Missing); couldNotRun && notices != nil {
			return notices
		}
		if len(paths) == 0 {
			continue
		}
		// The last path is the one that was not found, and any before it the script that wanted it.
		absent := paths[len(paths)-1]
		wantedByTool := couldNotRun || !strings.Contains(script, filepath.Base(absent))
		if wantedByTool && s.isOwnersAlone(absent) && !inTool(absent) {
			return []string{fmt.Sprintf("Of the owner's home, the sandbox shows only toolchains, and %.200q is not "+
				"among them. If the owner has it, ask them to --mount its installation.", absent)}
		}
	}
	return nil
}

func (s *Sandbox) isOwnersAlone(path string) bool {
	return subpath.Within(path, s.config.home()) && !subpath.Within(path, s.config.Folder)
}
