// Package suggest finds the word that a misspelt one was likely meant to be.
package suggest

import (
	"strings"

	"github.com/hbollon/go-edlib"
)

// Nearest returns the choice closest to word, or "" if none is close.
func Nearest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/5+1, 3)+1
	for _, choice := range choices {
		if len(word) > 4*len(choice)+least {
			continue // too long to be close, and it may be very long
		}
		if d := edlib.OSADamerauLevenshteinDistance(word, choice); d < least {
			best, least = choice, d
		}
	}
	if best != "" || len(word) < 3 {
		return best
	}
	for _, choice := range choices {
		if strings.Contains(choice, word) || (len(choice) >= 3 && strings.Contains(word, choice)) {
			return choice
		}
	}
	return ""
}
