// Package suggest finds the word that a misspelt one was likely meant to be.
package suggest

import "strings"

// Nearest returns the choice closest to word, or "" if none is close.
func Nearest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/5+1, 3)+1
	for _, choice := range choices {
		if d := distance(word, choice); d < least {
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

// distance counts the insertions, deletions, changes and swaps between a and b.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			cost := previous[j]
			if a[i] != b[j] {
				cost++
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				cost = min(cost, older[j-1]+1)
			}
			row[j+1] = min(cost, previous[j+1]+1, row[j]+1)
		}
	}
	return row[len(b)]
}
