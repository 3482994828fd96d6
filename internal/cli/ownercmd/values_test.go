//go:build linux

package ownercmd

import (
	"testing"
	"time"
)

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"512m": "512M", "128 MB": "128M", "1.5GiB": "1536M", "1000": "1000", "0": "0",
		"-1": "", "1,5G": "", "lots": "", "9999999T": "",
	} {
		var size byteSize
		if err := size.Set(text); (err != nil) != (want == "") || (err == nil && size.String() != want) {
			t.Errorf("%q: got %s (%v), want %q", text, &size, err, want)
		}
	}
}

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
