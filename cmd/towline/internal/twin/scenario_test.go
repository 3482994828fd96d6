//go:build linux

package twin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
)

// scenario is one file of testdata/scenarios. The package's comment describes the format.
type scenario struct {
	name           string
	steps          []step
	files          []txtar.File
	path, env      []string
	varies, ignore patterns
	docker         bool
}

type step struct {
	where      string // the file and line
	verb, text string
}

func (s step) String() string {
	return fmt.Sprintf("%s: %s %s", s.where, s.verb, s.text)
}

type patterns []*regexp.Regexp

func (p *patterns) add(expression string) error {
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return err
	}
	*p = append(*p, pattern)
	return nil
}

func (p *patterns) match(path string) bool {
	return slices.ContainsFunc(*p, func(pattern *regexp.Regexp) bool { return pattern.MatchString(path) })
}

func parseScenario(file string, content []byte) (*scenario, error) {
	archive := txtar.Parse(content)
	s := &scenario{name: strings.TrimSuffix(file, ".txtar"), files: archive.Files}
	for i, line := range strings.Split(string(archive.Comment), "\n") {
		if err := s.addLine(fmt.Sprintf("%s:%d", file, i+1), line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, i+1, err)
		}
	}
	if !slices.ContainsFunc(s.steps, func(s step) bool { return s.verb == "up" }) {
		return nil, fmt.Errorf("%s never shares the folder with up", file)
	}
	return s, nil
}

func (s *scenario) addLine(where, line string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	if line[0] == ' ' && len(s.steps) > 0 {
		s.steps[len(s.steps)-1].text += "\n" + strings.TrimSpace(line)
		return nil
	}
	verb, text, _ := strings.Cut(line, " ")
	switch verb {
	case "path":
		s.path = slices.Insert(s.path, 0, text)
	case "env":
		s.env = append(s.env, text)
	case "varies":
		return s.varies.add(text)
	case "ignore":
		return s.ignore.add(text)
	case "docker":
		s.docker = true
	default:
		s.steps = append(s.steps, step{where: where, verb: verb, text: text})
	}
	return nil
}
