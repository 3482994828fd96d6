// Package keys reads the names of keys, which the browser and the desktop share.
package keys

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/protocol"
)

// A Key is one of a US keyboard, with the names and the number that a KeyboardEvent gives it.
type Key struct {
	Name, Code string
	Number     int64
	Text       string
	// Modifier is its bit among the held keys.
	Modifier int64
}

// The bits of the modifiers, as the DevTools protocol numbers them.
const (
	alt = 1 << iota
	control
	meta
	Shift
)

var namedKeys = []Key{
	{Name: "Enter", Number: 13, Text: "\r"}, {Name: "Tab", Number: 9}, {Name: "Escape", Number: 27},
	{Name: "Backspace", Number: 8}, {Name: "Delete", Number: 46}, {Name: "Insert", Number: 45},
	{Name: "ArrowLeft", Number: 37}, {Name: "ArrowUp", Number: 38},
	{Name: "ArrowRight", Number: 39}, {Name: "ArrowDown", Number: 40},
	{Name: "PageUp", Number: 33}, {Name: "PageDown", Number: 34}, {Name: "End", Number: 35}, {Name: "Home", Number: 36},
	{" ", "Space", 32, " ", 0},
	{"Shift", "ShiftLeft", 16, "", Shift}, {"Control", "ControlLeft", 17, "", control},
	{"Alt", "AltLeft", 18, "", alt}, {"Meta", "MetaLeft", 91, "", meta},
	{";", "Semicolon", 186, ";", 0}, {"=", "Equal", 187, "=", 0}, {",", "Comma", 188, ",", 0},
	{"-", "Minus", 189, "-", 0}, {".", "Period", 190, ".", 0}, {"/", "Slash", 191, "/", 0},
	{"`", "Backquote", 192, "`", 0}, {"[", "BracketLeft", 219, "[", 0}, {`\`, "Backslash", 220, `\`, 0},
	{"]", "BracketRight", 221, "]", 0}, {"'", "Quote", 222, "'", 0},
}

// Named takes a character, or a key's name in any letter case.
func Named(name string) (k Key, known bool) {
	aliases := map[string]string{
		"ctrl": "Control", "controlormeta": "Control", "cmd": "Meta", "esc": "Escape", "return": "Enter",
		"left": "ArrowLeft", "up": "ArrowUp", "right": "ArrowRight", "down": "ArrowDown",
		"super": "Meta", "page_up": "PageUp", "page_down": "PageDown",
	}
	name = cmp.Or(aliases[strings.ToLower(name)], name)
	for _, k := range namedKeys {
		k.Code = cmp.Or(k.Code, k.Name)
		if strings.EqualFold(name, k.Name) || strings.EqualFold(name, k.Code) {
			return k, true
		}
	}
	upper := strings.ToUpper(name)
	function, _ := strconv.ParseInt(strings.TrimPrefix(upper, "F"), 10, 8)
	switch {
	case len(upper) == 1 && upper >= "A" && upper <= "Z":
		return Key{name, "Key" + upper, int64(upper[0]), name, 0}, true
	case len(name) == 1 && name >= "0" && name <= "9":
		return Key{name, "Digit" + name, int64(name[0]), name, 0}, true
	case utf8.RuneCountInString(name) == 1:
		return Key{Name: name, Text: name}, true
	case strings.HasPrefix(upper, "F") && function >= 1 && function <= 12:
		return Key{upper, upper, 111 + function, "", 0}, true
	}
	return Key{}, false
}

// ParseChords reads keys such as "Control+a Backspace".
func ParseChords(text string) (chords [][]Key, err error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		words = []string{"Space"}
	}
	for _, word := range words {
		var chord []Key
		for word != "" {
			// A plus at the start is the key itself.
			rest, after, _ := strings.Cut(word[1:], "+")
			k, known := Named(word[:1] + rest)
			if !known {
				return nil, protocol.Errorf(protocol.BadRequest, "there is no key %.40q; use characters and names "+
					"such as Enter, ArrowDown or Control+a, with spaces between", word[:1]+rest)
			}
			chord = append(chord, k)
			word = after
		}
		chords = append(chords, chord)
	}
	return chords, nil
}

// ParseHeld reads the modifiers that a click holds, such as "Control+Shift".
func ParseHeld(text string) (held []Key, err error) {
	for _, name := range strings.FieldsFunc(text, func(r rune) bool { return r == '+' || r == ' ' }) {
		k, _ := Named(name)
		if k.Modifier == 0 {
			return nil, protocol.Errorf(protocol.BadRequest,
				"a click can hold Shift, Control, Alt or Meta, not %.40q", name)
		}
		held = append(held, k)
	}
	return held, nil
}
