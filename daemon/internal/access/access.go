//go:build linux

// Package access reads what an agent asks its owner for, and rations its questions.
// It never looks at the folder, so no answer can tell a hidden path from a missing one.
package access

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

// Wanted returns what a request asks for. Roots are the absolute paths of the workspace.
func Wanted(req *protocol.Request, roots []string) (want session.Grant, err error) {
	named := slices.DeleteFunc([]bool{req.Host != "", req.Port != 0, req.Path != ""}, func(is bool) bool { return !is })
	switch {
	case len(named) != 1:
		return want, bad("name one of host, port and path; make a request for each thing that you need")
	case strings.TrimSpace(req.Reason) == "":
		return want, bad("give the owner a reason")
	case strings.Contains(req.Host, "*"):
		return want, bad("name one host, without a wildcard")
	case req.Path == "":
		return session.Grant{Host: strings.ToLower(strings.TrimSpace(req.Host)), Port: req.Port}, nil
	}
	want.Level, err = rules.ParseLevel(req.Level)
	if err != nil || want.Level < rules.Read {
		return want, bad(`a path needs the level "read" or "write"`)
	}
	inside, ok := Relative(req.Path, roots)
	if !ok {
		return want, bad("only a path in the workspace can be asked for; the owner shows others with --mount")
	}
	if !utf8.ValidString(inside) {
		return want, bad("that name is not UTF-8; ask for the directory that holds it")
	}
	want.Path = inside
	return want, nil
}

func bad(advice string) error { return protocol.Errorf(protocol.BadRequest, "%s", advice) }

// Relative returns a path of the agent's as a clean one from the top of the folder.
func Relative(given string, roots []string) (string, bool) {
	clean := path.Clean(given)
	for _, root := range roots {
		if inside, ok := subpath.Relative(clean, root); ok && path.IsAbs(clean) {
			return inside, true
		}
	}
	top, _, _ := strings.Cut(clean, "/")
	return clean, top != "" && top != ".." && top != "~"
}

// Describe names a grant for a sentence.
func Describe(g session.Grant) string {
	switch {
	case g.Host != "":
		return "host " + g.Host
	case g.Port != 0:
		return "port " + strconv.Itoa(g.Port)
	}
	return fmt.Sprint(g.Level, " ", g.Path)
}
