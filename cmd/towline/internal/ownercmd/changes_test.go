//go:build linux

package ownercmd

import (
	"testing"
	"time"
)

func TestSinceIsInTheOwnersTimeZone(t *testing.T) {
	now := time.Date(2026, 3, 9, 15, 0, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"90m": "09 11:30", "14:05": "09 12:05", "2026-03-08": "07 22:00", "2026-03-08 10:00": "08 08:00", "2026-03-08T10:00:00Z": "08 10:00",
	} {
		if got, err := parseSince(text, now); err != nil || got.UTC().Format("02 15:04") != want {
			t.Errorf("%q: got %v (%v), want %s UTC", text, got, err, want)
		}
	}
}
