//go:build linux

package files

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/internal/disk/search"
	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/protocol"
)

func charsetOf(c *family.Call) (textfile.Charset, error) {
	charset, err := textfile.ParseCharset(c.Charset)
	if err != nil {
		return "", protocol.Errorf(protocol.BadRequest, "%v", err)
	}
	return charset, nil
}

// reportEncoding says how an edited file was read, unless it is plain UTF-8.
func reportEncoding(c *family.Call, encoding textfile.Encoding) {
	if encoding != (textfile.Encoding{}) {
		c.Result.Charset = string(encoding.Charset())
	}
	if encoding.Assumed() {
		noticeAssumed(c, c.Path, encoding.Charset())
	}
}

func noticeAssumed(c *family.Call, path string, charset textfile.Charset) {
	c.Notice(fmt.Sprintf("%q is not valid UTF-8, and was assumed to be in %s; for another encoding, give charset.",
		path, charset))
}

// confirmsEncoding reports whether a pattern's own letters beyond ASCII were found in an assumed
// encoding, which shows that it is the right one.
func confirmsEncoding(pattern string, matches []protocol.Match) bool {
	return strings.ContainsFunc(pattern, func(r rune) bool { return r > unicode.MaxASCII }) &&
		slices.ContainsFunc(matches, func(m protocol.Match) bool { return m.Charset != "" })
}

// useCharset gives a search the request's charset. Call report once the search is over.
func useCharset(c *family.Call, query *search.Query) (report func(), err error) {
	type assumption struct {
		path    string
		charset textfile.Charset
	}
	var first atomic.Pointer[assumption]
	query.OnAssumed = func(path string, charset textfile.Charset) {
		first.CompareAndSwap(nil, &assumption{path, charset})
	}
	query.Charset, err = charsetOf(c)
	return func() {
		if assumed := first.Load(); assumed != nil {
			noticeAssumed(c, assumed.path, assumed.charset)
		}
	}, err
}
