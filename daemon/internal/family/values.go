package family

import (
	"crypto/rand"
	"strings"
	"time"
)

// NewHandle returns a name that no earlier daemon used, so that a stale handle
// never reaches something new.
func NewHandle(kind string) string { return kind + "_" + strings.ToLower(rand.Text()[:10]) }

// Seconds converts one of the protocol's times.
func Seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// OrEmpty makes a result say "none" rather than leave the field out.
func OrEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// Cut shortens text to at most limit bytes, without splitting a character.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}
