package linediff

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEditsTurnOneTextIntoTheOther(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (lines []string) {
		for range random.IntN(40) {
			lines = append(lines, fmt.Sprint(random.IntN(25)))
		}
		return lines
	}
	for range 2000 {
		before, after := text(), text()
		got := slices.Clone(before)
		for _, e := range slices.Backward(Compare(before, after)) {
			got = slices.Replace(got, e.Start, e.End, after[e.ReplStart:e.ReplEnd]...)
		}
		if !slices.Equal(got, after) {
			t.Fatalf("%q became %q, not %q", before, got, after)
		}
	}
}

func TestManyScatteredEditsStaySmall(t *testing.T) {
	var before, after []string
	for i := range 3000 {
		before = append(before, fmt.Sprint("line ", i), "}")
		after = append(after, fmt.Sprint("line ", i), "}")
		if i%10 == 0 {
			after[2*i] += " edited"
		}
	}
	touched := 0
	for _, e := range Compare(before, after) {
		touched += e.End - e.Start + e.ReplEnd - e.ReplStart
	}
	if touched != 600 {
		t.Errorf("300 edited lines make a diff of %d", touched)
	}
}
