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

func TestMergePairsTheHalvesOfARename(t *testing.T) {
	got := merge([]Event{
		{Watch: 2, Name: "b", Written: true},
		{Watch: 1, Name: "a", Listing: true, cookie: 7}, {Watch: 2, Name: "b", Listing: true, Made: true, cookie: 7},
		{Watch: 2, Name: "c", Listing: true, Made: true, cookie: 8},
	})
	if b := got[0]; b.FromWatch != 1 || b.FromName != "a" || b.Made {
		t.Errorf("a rename over b gave %+v", b)
	}
	if c := got[2]; c.FromWatch != 0 || !c.Made {
		t.Errorf("a rename from outside gave %+v", c)
	}
}
