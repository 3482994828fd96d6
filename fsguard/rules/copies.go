package rules

import "strings"

// maxMarks is how many marks of copying one name may have, as server.key.bak.2~ has three.
const maxMarks = 6

// Editors, desktops and people put these around a name when they copy its file.
var (
	copyPrefixes = []string{".#", "._", ".~lock.", "#", "~", "copy of "}
	copySuffixes = []string{"~", "#", "___jb_old___", "___jb_tmp___", ".kate-swp"}
	// A copyWord follows the name after one of the separators.
	copyWords = []string{
		"bak", "bk", "bkp", "bck", "backup", "old", "orig", "original", "prev", "new", "copy", "save", "saved",
		"tmp", "temp", "rej", "un", "swp", "swo", "swn", "swm", "swx", "crswap",
	}
)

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

// withoutMark removes one mark of copying from name, if it has any.
func withoutMark(name string) string {
	for _, prefix := range copyPrefixes {
		if len(name) > len(prefix) && sameWord(name[:len(prefix)], prefix) {
			return name[len(prefix):]
		}
	}
	for _, suffix := range copySuffixes {
		if strings.HasSuffix(name, suffix) {
			return strings.TrimSuffix(name, suffix)
		}
	}
	// A number or a date: key.1, key-2026-01-31, key (2).
	if last := name[len(name)-1]; isDigit(last) || last == ')' {
		return trimEnd(name, func(b byte) bool { return isDigit(b) || isSeparator(b) })
	}
	stem := trimEnd(name, isLetter)
	if stem == "" || !isSeparator(stem[len(stem)-1]) {
		return name
	}
	for _, word := range copyWords {
		if sameWord(name[len(stem):], word) {
			return trimEnd(stem, isSeparator)
		}
	}
	return name
}

// sameWord compares text with a lowercase ASCII word. It is on the path of every
// lookup, so it rules most words out by their length and first letter.
func sameWord(text, word string) bool {
	const lowercase = 0x20
	return len(text) == len(word) && text[0]|lowercase == word[0]|lowercase && strings.EqualFold(text, word)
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
	case '.', '-', '_', ' ', '~', ':', '(', ')':
		return true
	}
	return false
}
