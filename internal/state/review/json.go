//go:build linux

package review

import "encoding/json"

// JSON returns the review for scripts, to which an empty list is [] and never null.
func (r *Review) JSON() ([]byte, error) {
	r.fillLists()
	for i := range r.SetAside {
		r.SetAside[i].fillLists()
	}
	r.Tasks, r.Clashes = filled(r.Tasks), filled(r.Clashes)
	r.SetAside, r.Commands = filled(r.SetAside), filled(r.Commands)
	return json.Marshal(r)
}

func (p *Part) fillLists() {
	p.Files, p.Held, p.Folds, p.Git = filled(p.Files), filled(p.Held), filled(p.Folds), filled(p.Git)
	for i := range p.Git {
		p.Git[i].Refs, p.Git[i].Commits = filled(p.Git[i].Refs), filled(p.Git[i].Commits)
	}
}

func filled[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
