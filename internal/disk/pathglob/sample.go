package pathglob

import (
	"slices"
	"strings"
)

// Sample returns the names of a short path that the pattern is likely to match,
// with star in place of each *. A character class can defeat it, so check the
// result with [Pattern.Match].
func (p *Pattern) Sample(star string) []string {
	var names []string
	for _, s := range p.segments {
		if s.anyDepth {
			continue
		}
		var name strings.Builder
		name.WriteString(s.prefix)
		for _, t := range s.middle {
			switch {
			case t.star:
				name.WriteString(star)
			case t.literal != "":
				name.WriteString(t.literal)
			case t.negated:
				name.WriteByte('_')
			default:
				name.WriteRune(t.ranges[0])
			}
		}
		name.WriteString(s.suffix)
		names = append(names, name.String())
	}
	return slices.Clip(names)
}
