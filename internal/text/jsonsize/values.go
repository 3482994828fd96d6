package jsonsize

// Values bounds the number of values in JSON text, and how deeply they nest, without
// decoding any. A decoded value can take a hundred times the bytes of its text.
func Values(text []byte) (count, deepest int) {
	count = 1
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		b := text[i]
		switch {
		case inString && b == '\\':
			i++
		case b == '"':
			inString = !inString
		case inString:
		case b == ',':
			count++
		case b == '[' || b == '{':
			count++
			depth++
			deepest = max(deepest, depth)
		case b == ']' || b == '}':
			depth--
		}
	}
	return count, deepest
}
