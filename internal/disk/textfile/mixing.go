package textfile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/lazy"
)

// beyondASCII matches a run of the characters on which encodings disagree.
var beyondASCII = lazy.Regexp(`[^\x00-\x7f]+`)

// gibberish matches what another script looks like when it is read in the wrong encoding: three such
// characters in a row, two that are part of no word, or the first byte of Shift JIS's katakana.
var gibberish = lazy.Regexp(`[^\x00-\x7f]{3}|(^|[^A-Za-z])[°-ÿ][¡-ÿ]($|[^A-Za-z])|ƒ.ƒ`)

// Garbled reports whether text, from a file that was read in e, shows that e was wrongly assumed.
func (e Encoding) Garbled(text string) bool { return e.assumed && gibberish().MatchString(text) }

// doubt says why content may not be in enc, or returns "".
func doubt(content []byte, enc Encoding) string {
	isUTF8 := enc.Charset() == utf8Charset
	switch {
	case enc.bom || enc.charset.IsUTF16():
		return ""
	case enc.assumed:
		return fmt.Sprintf("the file is not valid UTF-8, and was only assumed to be in %s", enc.Charset())
	case isUTF8 && !utf8.Valid(content):
		return "the file is not valid UTF-8"
	case enc == Encoding{} && bytes.Contains(content, []byte("\x1b$B")):
		return "the file has the escape sequences of iso-2022-jp"
	case !isUTF8 && utf8.Valid(content) && beyondASCII().Match(content):
		return fmt.Sprintf("the file is valid UTF-8, and may not be in %s", enc.Charset())
	}
	return ""
}

// checkMixing refuses an edit that would be wrong if the file were in another encoding than enc.
func (e edit) checkMixing(content []byte, enc Encoding) error {
	reason := doubt(content, enc)
	if reason == "" {
		return nil
	}
	refuse := func(risk string) error {
		return fmt.Errorf("%s, so this edit could %s; nothing was changed. Give the file's encoding as charset, "+
			"such as windows-1252, gbk or shift_jis. If that is right, put one of the file's own characters "+
			"beyond ASCII in the old text to confirm it", reason, risk)
	}
	quoted := beyondASCII().FindAllString(e.old, -1)
	// A caller who spells the file's own letters has confirmed the reading, unless they copied gibberish.
	confirmed := len(quoted) > 0 && !enc.Garbled(e.text)
	if confirmed {
		return nil
	}
	slices.Sort(quoted)
	for _, run := range beyondASCII().FindAllString(e.new, -1) {
		if _, copied := slices.BinarySearch(quoted, run); !copied {
			return refuse("leave it in two encodings")
		}
	}
	if enc.assumed && e.maySplitCharacter() {
		return refuse("cut a character in half")
	}
	return nil
}

// maySplitCharacter reports whether a match starts or ends just after a byte beyond ASCII. In Shift JIS,
// GBK and Big5, such a byte can form one character with a following digit, letter or backslash.
func (e edit) maySplitCharacter() bool {
	splits := func(at int) bool {
		return at > 0 && at < len(e.plain) && e.plain[at-1] >= utf8.RuneSelf && e.plain[at] >= '0' &&
			!strings.ContainsRune(":;<=>?", rune(e.plain[at]))
	}
	for at := 0; ; {
		i := strings.Index(e.plain[at:], e.old)
		if i < 0 {
			return false
		}
		start := at + i
		at = start + len(e.old)
		if splits(start) || splits(at) {
			return true
		}
	}
}

// rewrite returns content, whose text is before, with the text after. Some bytes do not survive
// decoding, such as a lone surrogate or one of two codes for a character. Those stay as they are.
func (e Encoding) rewrite(content []byte, before, after string) ([]byte, error) {
	invalid := fmt.Errorf("the file is not valid %s, so an edit would damage it; nothing was changed. "+
		"Give its true encoding as charset", e.Charset())
	unedited, err := e.Encode(before)
	if err != nil || len(unedited) != len(content) {
		return nil, invalid
	}
	edited, err := e.Encode(after)
	if err != nil || bytes.Equal(unedited, content) {
		return edited, err
	}
	head, tail := sharedEnds(unedited, edited)
	spliced := slices.Concat(content[:head], edited[head:len(edited)-tail], content[len(content)-tail:])
	if e.charset.text(spliced) != e.charset.text(edited) {
		return nil, invalid
	}
	return spliced, nil
}

// sharedEnds measures what a and b have in common at their start, and after that at their end.
func sharedEnds[T string | []byte](a, b T) (head, tail int) {
	shorter := min(len(a), len(b))
	for head < shorter && a[head] == b[head] {
		head++
	}
	for head+tail < shorter && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	return head, tail
}
