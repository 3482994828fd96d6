//go:build linux

package fsguard

import (
	"errors"
	"fmt"
	"path"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// Access is what the agent can do with a path of the folder.
type Access struct {
	Level rules.Level
	// Held means that the agent's changes to it, or to what is in it, wait for the owner.
	Held bool
	// Reason is a phrase for people.
	Reason string
}

// Access explains paths as the agent would find them now. Unlike the rules, which judge
// a name alone, it follows links and knows what is held.
func (w *Workspace) Access(paths []string) ([]Access, error) {
	all := make([]Access, len(paths))
	probes := make([]string, len(paths))
	for i, name := range paths {
		all[i], probes[i] = w.accessByRules(name)
	}
	if !w.Rules().Holds() {
		return all, nil
	}
	tx, err := w.tree.Begin()
	if err != nil {
		return nil, err
	}
	defer w.end(tx)
	holds := w.git.Holds()
	for i, probe := range probes {
		if all[i].Level != rules.Write {
			continue
		}
		if reason := holds.WouldHold(probe); reason != "" {
			all[i].Held, all[i].Reason = true, "a change waits for you, since "+reason
		} else if path.Base(probe) == "config" && guard.Classify(probe).InRepository() {
			all[i].Held, all[i].Reason = true, "a change waits for you, unless it is known to run no program"
		}
	}
	return all, nil
}

// accessByRules also returns a file that a write through name would change.
func (w *Workspace) accessByRules(name string) (_ Access, probe string) {
	set, view := w.Rules(), w.tree.Unruled()
	found, _ := view.Find(name, false) // what is not there is judged as a file
	why := set.Explain(name, tree.IsDir(found.Stat.Mode))
	access := Access{Level: why.Level, Reason: why.Reason}
	probe = name
	if tree.IsLink(found.Stat.Mode) && access.Level >= rules.Read {
		var err error
		found, err = view.Find(name, true)
		switch {
		case errors.Is(err, ErrOutside):
			return Access{Level: rules.View, Reason: "it is a link that leads out of the folder"}, name
		case found.Path == "":
			return access, name
		}
		why = set.Explain(found.Path, tree.IsDir(found.Stat.Mode))
		access = Access{Level: why.Level, Reason: fmt.Sprintf("it is a link to %s, %s", found.Path, why.Reason)}
		probe = found.Path
	}
	if access.Level >= rules.Read && w.linksToSecret(probe, &found.Stat) {
		return Access{Level: rules.View, Reason: "it is a hard link to a file that the agent may not read"}, probe
	}
	if tree.IsDir(found.Stat.Mode) {
		probe = path.Join(probe, "any")
	}
	return access, probe
}
