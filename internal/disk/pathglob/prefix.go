package pathglob

// ShortestMatch returns the least n for which the pattern matches names[:n], or
// 0 if it matches neither the path nor any of its parents. It takes one pass over
// the names, where calling [Pattern.Match] for each parent would take one apiece.
func (p *Pattern) ShortestMatch(names []string, isDir bool) int {
	segment, name := 0, 0
	retrySegment, retryName := -1, 0
	for segment < len(p.segments) {
		switch {
		case p.segments[segment].anyDepth:
			segment++
			retrySegment, retryName = segment, name
		case name < len(names) && p.segments[segment].match(names[name]):
			segment++
			name++
		case retrySegment >= 0 && retryName < len(names):
			retryName++
			segment, name = retrySegment, retryName
		default:
			return 0
		}
	}
	if name == len(names) && p.dirOnly && !isDir {
		return 0
	}
	return name
}
