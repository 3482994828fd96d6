package inotify

import (
	"slices"
	"testing"
)

func TestMergeKeepsAllThatHappenedToEachName(t *testing.T) {
	got := merge([]Event{
		{Watch: 1, Name: "a", Listing: true}, {Watch: 1}, {Watch: 2, Name: "a"},
		{Watch: 1, Name: "a", Written: true}, {Watch: 1}, {Watch: 1, Name: "a"},
	})
	want := []Event{{Watch: 1, Name: "a", Listing: true, Written: true}, {Watch: 1}, {Watch: 2, Name: "a"}}
	if !slices.Equal(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
