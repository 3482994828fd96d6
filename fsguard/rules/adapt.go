package rules

// An Adapter fits a set to what is in a folder now. It returns the path that the rules
// are to judge in place of the given one, the highest level that may result, and the
// reason for that limit. A directory that it limits to [Read] may still be added to. It
// is asked about every path, concurrently, so it must be quick.
type Adapter func(path string) (judged string, most Level, reason string)

// Adapted returns a set that asks adapt about each path first.
func (s *Set) Adapted(adapt Adapter) *Set {
	next := *s
	next.adapter = adapt
	return &next
}

func (s *Set) adapt(path string) (judged string, most Level, reason string) {
	if s.adapter == nil {
		return path, Write, ""
	}
	return s.adapter(path)
}
