package console

import (
	"strconv"
	"strings"

	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// span is a run of output, with the style sheet's classes for it.
type span struct {
	Text  string `json:"text"`
	Class string `json:"class,omitzero"`
}

var (
	controlSequence = lazy.Regexp(`\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\(B`)
	carriageReturn  = lazy.Regexp(`\r+\n?`)
	// The classes, by their bits for red, green and blue. Black and white would
	// vanish in one theme, so they are grey and plain.
	hues = [8]string{"grey", "red", "green", "yellow", "blue", "magenta", "cyan", ""}
)

// colour turns a terminal's output into spans. Only text colour and weight take
// effect, so nothing can be hidden or overwritten: cursor movements are dropped,
// and other controls are spelled out.
func colour(text string) (spans []span) {
	var style textStyle
	add := func(text string) {
		if text != "" {
			text = safetext.Block(carriageReturn().ReplaceAllString(text, "\n"))
			spans = append(spans, span{text, strings.TrimSpace(style.hue + " " + style.weight)})
		}
	}
	done := 0
	for _, at := range controlSequence().FindAllStringSubmatchIndex(text, -1) {
		add(text[done:at[0]])
		done = at[1]
		if text[done-1] == 'm' {
			style.apply(text[at[2]:at[3]])
		}
	}
	add(text[done:])
	return spans
}

type textStyle struct{ hue, weight string }

func (s *textStyle) apply(parameters string) {
	var codes []int
	for field := range strings.SplitSeq(strings.NewReplacer("::", ";", ":", ";").Replace(parameters), ";") {
		code, _ := strconv.Atoi(field)
		codes = append(codes, code)
	}
	for len(codes) > 0 {
		code := codes[0]
		codes = codes[1:]
		switch {
		case code == 0:
			*s = textStyle{}
		case code == 1:
			s.weight = "bold"
		case code == 22:
			s.weight = ""
		case code == 39:
			s.hue = ""
		case 30 <= code && code <= 37, 90 <= code && code <= 97:
			s.hue = hues[code%10]
		case code == 38 || code == 48 || code == 58:
			var hue string
			hue, codes = nearestHue(codes)
			if code == 38 {
				s.hue = hue
			}
		}
	}
}

// nearestHue reads a colour of 256 or of 24 bits, and returns the codes after it.
func nearestHue(codes []int) (string, []int) {
	switch {
	case len(codes) >= 4 && codes[0] == 2:
		return hueOf(codes[1], codes[2], codes[3]), codes[4:]
	case len(codes) < 2 || codes[0] != 5:
		return "", nil
	case codes[1] < 16:
		return hues[codes[1]%8], codes[2:]
	case codes[1] < 232:
		cube := codes[1] - 16
		return hueOf(cube/36, cube/6%6, cube%6), codes[2:]
	}
	return hues[0], codes[2:]
}

func hueOf(red, green, blue int) string {
	middle, bits := (max(red, green, blue)+min(red, green, blue))/2, 0
	for i, part := range []int{red, green, blue} {
		if part > middle {
			bits |= 1 << i
		}
	}
	return hues[bits]
}
