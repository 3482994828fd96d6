// Package jsonsize measures text as JSON would write it. Counting the escapes is
// much quicker than making them.
package jsonsize

const longestEscape = 6

// Text bounds the bytes of valid UTF-8 as a JSON string, without its quotes, when
// the escapes for HTML are off.
func Text[T string | []byte](text T) int {
	size := len(text)
	for i := range len(text) {
		switch b := text[i]; {
		case b == '"' || b == '\\' || b == '\n' || b == '\r' || b == '\t':
			size++
		case b < ' ':
			size += longestEscape - 1
		case b == 0xe2 && i+2 < len(text) && text[i+1] == 0x80 && (text[i+2] == 0xa8 || text[i+2] == 0xa9):
			size += longestEscape - len("\u2028") // or U+2029
		}
	}
	return size
}
