//go:build linux

package git

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/lazy"
)

const askTimeout = 10 * time.Second

// ownersGit asks the owner's own git about their settings. It runs outside any repository, with commands
// that start no other program, and finds nothing on its PATH that the agent can write.
type ownersGit struct {
	// program is empty if the owner has no git.
	program string
	env     []string
}

// findOwnersGit passes over the directories that the agent can write.
func findOwnersGit(writable []string) ownersGit {
	var g ownersGit
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || reachesAny(dir, writable) {
			continue
		}
		dirs = append(dirs, dir)
		if g.program != "" {
			continue
		}
		program, err := exec.LookPath(filepath.Join(dir, "git"))
		if err == nil && !reachesAny(program, writable) {
			g.program = program
		}
	}
	g.env = []string{
		"PATH=" + strings.Join(dirs, ":"), "GIT_DIR=" + os.DevNull,
		"GIT_TRACE2=0", "GIT_TRACE2_EVENT=0", "GIT_TRACE2_PERF=0", // settings could name files for these to write
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name == "HOME" || name == "XDG_CONFIG_HOME" || strings.HasPrefix(name, "GIT_CONFIG_") {
			g.env = append(g.env, variable)
		}
	}
	return g
}

// reachesAny reports whether a path lies in one of the directories, or passes through one.
func reachesAny(name string, dirs []string) bool {
	for ; name != filepath.Dir(name); name = filepath.Dir(name) {
		if subpath.WithinAny(realPath(name), dirs) {
			return true
		}
	}
	return false
}

func (g ownersGit) run(ctx context.Context, input []byte, args ...string) (string, error) {
	if g.program == "" {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, g.program, append([]string{"--no-pager"}, args...)...)
	var complaint strings.Builder
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", g.env, time.Second
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %.200q", args[0], err, strings.TrimSpace(complaint.String()))
	}
	return string(output), nil
}

// configFile is the settings of one file, or with an empty name, those of the environment.
type configFile struct {
	name     string
	settings []setting
}

// list returns the files that git reads in every repository, weakest first. It follows no include.
func (g ownersGit) list(ctx context.Context) (files []configFile, err error) {
	output, err := g.run(ctx, nil, "config", "--list", "--null", "--no-includes", "--show-origin")
	fields := strings.Split(output, "\x00")
	for ; len(fields) > 2; fields = fields[2:] {
		_, name, _ := strings.Cut(fields[0], ":")
		if len(files) == 0 || files[len(files)-1].name != name {
			files = append(files, configFile{name: name})
		}
		last := &files[len(files)-1]
		last.settings = append(last.settings, parseListed(fields[1]))
	}
	return files, err
}

// parse returns the settings in the content of a config file.
func (g ownersGit) parse(ctx context.Context, content []byte) (settings []setting, err error) {
	output, err := g.run(ctx, content, "config", "--list", "--null", "--no-includes", "--file", "-")
	for entry := range strings.SplitSeq(output, "\x00") {
		if entry != "" {
			settings = append(settings, parseListed(entry))
		}
	}
	return settings, err
}

// parseListed reads "section.subsection.key\nvalue". A key with no value is true.
func parseListed(entry string) (s setting) {
	name, value, hasValue := strings.Cut(entry, "\n")
	s.value = value
	if !hasValue {
		s.value = "true"
	}
	s.section, s.key, _ = strings.Cut(name, ".")
	if dot := strings.LastIndexByte(s.key, '.'); dot >= 0 {
		s.subsection, s.key = s.key[:dot], s.key[dot+1:]
	}
	return s
}

// keySet holds the names in git's manual, such as "branch.*.merge" and "alias.*".
type keySet map[string]bool

var placeholder = lazy.Regexp(`<[^>]*>`)

// keys returns the settings that git knows. A git too old to say knows none, which withholds more.
func (g ownersGit) keys(ctx context.Context) keySet {
	output, _ := g.run(ctx, nil, "help", "--config")
	keys := keySet{}
	for name := range strings.FieldsSeq(strings.ToLower(placeholder().ReplaceAllString(output, "*"))) {
		keys[name] = true
	}
	return keys
}

func (keys keySet) has(s setting) bool {
	// The manual leaves out some keys of filters, and Git LFS has a manual of its own.
	if s.section == "filter" || s.section == "lfs" {
		return true
	}
	names := []string{s.name(), s.section + "." + s.key, s.section + ".*", strings.ToLower(s.fullName())}
	return slices.ContainsFunc(names, func(name string) bool { return keys[name] })
}
