package config

import (
	"testing"
	"time"
)

func TestAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30d": 720 * time.Hour, " 1D ": 24 * time.Hour, "1h30m": 90 * time.Minute,
		"": 0, "d": 0, "0d": 0, "-1h": 0, "30": 0, "4000000000d": 0,
	} {
		var got time.Duration
		err := Age(&got).Set(text)
		if got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}
