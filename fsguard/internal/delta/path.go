package delta

import (
	"iter"
	"strings"
)

// Split returns a path's directory and last name.
func Split(path string) (dir, name string) {
	if slash := strings.LastIndexByte(path, '/'); slash >= 0 {
		return path[:slash], path[slash+1:]
	}
	return ".", path
}

// Join is the reverse of Split.
func Join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

// Parents yields the directories above path, nearest first, without ".".
func Parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir, _ := Split(path); dir != "."; dir, _ = Split(dir) {
			if !yield(dir) {
				return
			}
		}
	}
}
