//go:build linux

package delta

import "fmt"

// Stamp returns a text that differs whenever a regular file's content does, for as long as the
// delta is open. Unlike [Delta.Sum], it reads only a file that others can write to.
func (d *Delta) Stamp(f *File) (string, error) {
	if f.frozen {
		return d.Sum(f)
	}
	return fmt.Sprint(f.id, f.writes), nil
}
