package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/towline-dev/towline/protocol"
)

// Groups is a choice among the groups of tools, such as Core|Browser.
type Groups uint8

// The groups.
const (
	Core    Groups = 1 << iota // files, search, commands, processes and changes
	Browser                    // browser_*
	Desktop                    // desktop_*
)

type group struct {
	Groups
	// name is also the feature by which hello says that the group works, for all but Core.
	name string
	// definitions is a function, so that a program pays nothing for a group that it does not use.
	definitions func() []definition
}

func groups() []group {
	return []group{
		{Core, "core", func() []definition { return definitions }},
		{Browser, protocol.FeatureBrowser, browserTools},
		{Desktop, protocol.FeatureDesktop, desktopTools},
	}
}

var browserTools = sync.OnceValue(defineBrowserTools)

// ParseGroups reads names such as "core,browser".
func ParseGroups(names string) (chosen Groups, err error) {
	all := groups()
	for name := range strings.SplitSeq(names, ",") {
		at := slices.IndexFunc(all, func(g group) bool { return strings.EqualFold(g.name, strings.TrimSpace(name)) })
		if at < 0 {
			return 0, fmt.Errorf("there is no group of tools %.64q; the groups are core, browser and desktop", name)
		}
		chosen |= all[at].Groups
	}
	return chosen, nil
}

func (chosen Groups) definitions() (found []definition) {
	for _, g := range groups() {
		if chosen&g.Groups != 0 {
			found = append(found, g.definitions()...)
		}
	}
	return found
}

// List returns the tools of the groups.
func (chosen Groups) List() (list []Tool) {
	for _, d := range chosen.definitions() {
		d.Schema = schemaOf(d.params)
		list = append(list, d.Tool)
	}
	return list
}

// List returns the tools to offer the model: those of [Set.Groups], or if that is zero, those that
// work in this sandbox. Only then does it ask the daemon, and so wait while that is offline.
func (s Set) List(ctx context.Context) ([]Tool, error) {
	if s.Groups != 0 {
		return s.Groups.List(), nil
	}
	hello, err := s.Client.Hello(ctx)
	if err != nil {
		return nil, err
	}
	working := Core
	for _, g := range groups() {
		if slices.Contains(hello.Features, g.name) {
			working |= g.Groups
		}
	}
	return working.List(), nil
}

// find returns the named tool. With no groups chosen, a name's prefix picks its group.
func (chosen Groups) find(name string) (definition, error) {
	if chosen == 0 {
		prefix, _, _ := strings.Cut(name, "_")
		named, _ := ParseGroups(prefix)
		chosen = Core | named
	}
	var names []string
	for _, d := range chosen.definitions() {
		if d.Name == name {
			return d, nil
		}
		names = append(names, d.Name)
	}
	return definition{}, fmt.Errorf("there is no tool %.64q; the tools are %s", name, strings.Join(names, ", "))
}
