package rules

import "strings"

// maxMarks is how many marks of copying one name may have, as server.key.bak.2~ has three.
// Each number of a date counts as one.
const maxMarks = 12

// Editors, desktops and people put these around a name when they copy its file.
var (
	copyPrefixes = []string{".#", "._", ".~lock.", "#", "~", "Copy of ", "copy of "}
	copySuffixes = []string{"~", "#", "___jb_old___", "___jb_tmp___", ".kate-swp"}
)

// isCopyWord reports whether word marks a copy when it follows a name and a separator.
func isCopyWord(word string) bool {
	switch strings.ToLower(word) {
	case "bak", "bk", "bkp", "bck", "backup", "old", "orig", "original", "prev", "new", "copy", "save", "saved",
		"tmp", "temp", "rej", "un", "swp", "swo", "swn", "swm", "swx", "crswap", "txt", "local":
		return true
	}
	return false
}

// hiderOfCopy returns the preset's matcher that hides the file of which name is a
// copy, or 0 if there is none.
func (s *Set) hiderOfCopy(name string, isDir bool) int {
	for range maxMarks {
		original := withoutMark(name)
		if original == name || original == "" {
			return 0
		}
		name = original
		if hider := s.hiderOfName(name, isDir); hider != 0 {
			return hider
		}
		// Vim and Kate also put a dot in front: .id_rsa.swp.
		if len(name) > 1 && name[0] == '.' {
			if hider := s.hiderOfName(name[1:], isDir); hider != 0 {
				return hider
			}
		}
	}
	return 0
}

// hiderOfName returns the preset's matcher that hides name wherever it is, or 0.
func (s *Set) hiderOfName(name string, isDir bool) int {
	for _, i := range s.byLastByte[name[len(name)-1]] {
		m := &s.matchers[i]
		if int(i) >= s.presetEnd || !m.matches([]string{name}, isDir) {
			continue
		}
		if m.level == None {
			return int(i)
		}
		return 0
	}
	return 0
}

// withoutMark removes one mark of copying from name, if it has any. Every lookup
// calls it for each name of its path, so it rules out most by one byte.
func withoutMark(name string) string {
	first, last := name[0], name[len(name)-1]
	if !isLetter(last) || last == 'p' {
		for _, suffix := range copySuffixes {
			if strings.HasSuffix(name, suffix) {
				return strings.TrimSuffix(name, suffix)
			}
		}
	}
	if !isLetter(first) || first == 'C' || first == 'c' {
		for _, prefix := range copyPrefixes {
			if strings.HasPrefix(name, prefix) {
				return strings.TrimPrefix(name, prefix)
			}
		}
	}
	// A remark: key (2), key (another copy).
	if last == ')' {
		return trimEnd(name[:strings.LastIndexByte(name, '(')+1], isSeparator)
	}
	if stem, _, found := strings.Cut(name, ".sync-conflict-"); found {
		return stem
	}
	// A number, or a part of a date: key.1, key-2026-01-31.
	if isDigit(last) {
		return trimEnd(trimEnd(name, isDigit), isSeparator)
	}
	stem := trimEnd(name, isLetter)
	if stem != "" && isSeparator(stem[len(stem)-1]) && isCopyWord(name[len(stem):]) {
		return trimEnd(stem, isSeparator)
	}
	return name
}

func trimEnd(text string, drop func(byte) bool) string {
	for text != "" && drop(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isLetter(b byte) bool { return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' }

func isSeparator(b byte) bool {
	switch b {
	case '.', '-', '_', ' ', '~', ':', '(':
		return true
	}
	return false
}
