//go:build linux

package guard

// Companions returns the names that would belong to one database with the file at
// path, which is among them. A database and its logs make sense only together.
func Companions(path string) []string {
	main := withoutSidecarSuffix(path)
	names := append(make([]string, 0, len(sidecarSuffixes)+1), main)
	for _, suffix := range sidecarSuffixes {
		names = append(names, main+suffix)
	}
	return names
}
