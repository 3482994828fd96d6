//go:build linux

package browser

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/chromedp/cdproto/input"

	"github.com/towline-dev/towline/protocol"
)

// A key is one of a US keyboard, with the names and the number that a KeyboardEvent gives it.
type key struct {
	name, code string
	number     int64
	text       string
	// modifier is its bit among the held keys.
	modifier int64
}

const (
	alt = 1 << iota
	control
	meta
	shift
)

var namedKeys = []key{
	{name: "Enter", number: 13, text: "\r"}, {name: "Tab", number: 9}, {name: "Escape", number: 27},
	{name: "Backspace", number: 8}, {name: "Delete", number: 46}, {name: "Insert", number: 45},
	{name: "ArrowLeft", number: 37}, {name: "ArrowUp", number: 38},
	{name: "ArrowRight", number: 39}, {name: "ArrowDown", number: 40},
	{name: "PageUp", number: 33}, {name: "PageDown", number: 34}, {name: "End", number: 35}, {name: "Home", number: 36},
	{" ", "Space", 32, " ", 0},
	{"Shift", "ShiftLeft", 16, "", shift}, {"Control", "ControlLeft", 17, "", control},
	{"Alt", "AltLeft", 18, "", alt}, {"Meta", "MetaLeft", 91, "", meta},
	{";", "Semicolon", 186, ";", 0}, {"=", "Equal", 187, "=", 0}, {",", "Comma", 188, ",", 0},
	{"-", "Minus", 189, "-", 0}, {".", "Period", 190, ".", 0}, {"/", "Slash", 191, "/", 0},
	{"`", "Backquote", 192, "`", 0}, {"[", "BracketLeft", 219, "[", 0}, {`\`, "Backslash", 220, `\`, 0},
	{"]", "BracketRight", 221, "]", 0}, {"'", "Quote", 222, "'", 0},
}

// keyNamed takes a character, or a key's name in any letter case.
func keyNamed(name string) (k key, known bool) {
	aliases := map[string]string{
		"ctrl": "Control", "controlormeta": "Control", "cmd": "Meta", "esc": "Escape", "return": "Enter",
		"left": "ArrowLeft", "up": "ArrowUp", "right": "ArrowRight", "down": "ArrowDown",
	}
	name = cmp.Or(aliases[strings.ToLower(name)], name)
	for _, k := range namedKeys {
		k.code = cmp.Or(k.code, k.name)
		if strings.EqualFold(name, k.name) || strings.EqualFold(name, k.code) {
			return k, true
		}
	}
	upper := strings.ToUpper(name)
	function, _ := strconv.ParseInt(strings.TrimPrefix(upper, "F"), 10, 8)
	switch {
	case len(upper) == 1 && upper >= "A" && upper <= "Z":
		return key{name, "Key" + upper, int64(upper[0]), name, 0}, true
	case len(name) == 1 && name >= "0" && name <= "9":
		return key{name, "Digit" + name, int64(name[0]), name, 0}, true
	case utf8.RuneCountInString(name) == 1:
		return key{name: name, text: name}, true
	case strings.HasPrefix(upper, "F") && function >= 1 && function <= 12:
		return key{upper, upper, 111 + function, "", 0}, true
	}
	return key{}, false
}

// parseChords reads keys such as "Control+a Backspace".
func parseChords(text string) (chords [][]key, err error) {
	words := strings.Fields(text)
	if len(words) == 0 {
		words = []string{"Space"}
	}
	for _, word := range words {
		var chord []key
		for word != "" {
			// A plus at the start is the key itself.
			rest, after, _ := strings.Cut(word[1:], "+")
			k, known := keyNamed(word[:1] + rest)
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

// keyEvents presses a chord's keys in order, and lets them go in reverse.
func keyEvents(chord []key) (events []input.DispatchKeyEventParams) {
	var held int64
	for _, k := range chord {
		held |= k.modifier
		if held&shift != 0 && strings.HasPrefix(k.code, "Key") {
			k.name, k.text = strings.ToUpper(k.name), strings.ToUpper(k.text)
		}
		if held&^shift != 0 {
			k.text = ""
		}
		events = append(events, input.DispatchKeyEventParams{
			Type: input.DispatchKeyEventTypeKeyDown, Modifiers: held,
			Key: k.name, Code: k.code, WindowsVirtualKeyCode: k.number, Text: k.text,
		})
	}
	for i, k := range slices.Backward(chord) {
		held &^= k.modifier
		up := events[i]
		up.Type, up.Modifiers, up.Text = input.DispatchKeyEventTypeKeyUp, held, ""
		events = append(events, up)
	}
	return events
}

func (a *action) press(ctx context.Context) error {
	chords, err := parseChords(a.Keys)
	if err == nil && a.Ref != "" {
		_, err = a.apply(ctx, "focus", arguments{})
	}
	if err != nil {
		return err
	}
	return a.pressChords(ctx, chords...)
}

func (a *action) pressChords(ctx context.Context, chords ...[]key) error {
	for _, chord := range chords {
		for _, event := range keyEvents(chord) {
			if err := do(ctx, a.tab.session, input.DispatchKeyEvent, event); err != nil {
				return err
			}
		}
	}
	return nil
}

// typeText replaces a field's text.
func (a *action) typeText(ctx context.Context) error {
	enter, _ := keyNamed("Enter")
	erase, _ := keyNamed("Delete")
	r, err := a.apply(ctx, "prepareTyping", arguments{"text": a.Text})
	switch {
	case err != nil || r.Done:
	case a.Text == "":
		err = a.pressChords(ctx, []key{erase})
	default:
		err = do(ctx, a.tab.session, input.InsertText, input.InsertTextParams{Text: a.Text})
	}
	if err != nil || !a.Submit {
		return err
	}
	return a.pressChords(ctx, []key{enter})
}

func (a *action) choose(ctx context.Context) error {
	_, err := a.apply(ctx, "choose", arguments{"values": a.Values})
	return err
}
