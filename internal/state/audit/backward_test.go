package audit

import (
	"slices"
	"strings"
	"testing"
)

func TestBackwardGivesEveryLineAcrossFiles(t *testing.T) {
	log := New(t.TempDir())
	log.fileSize = 200 << 10
	defer log.Close()
	var want []string
	for _, size := range []int{1, 70 << 10, 64<<10 - 3, 2, 300 << 10, 3, 4} {
		text := strings.Repeat("x", size)
		if err := log.Write(text); err != nil {
			t.Fatal(err)
		}
		want = append(want, `"`+text+`"`)
	}
	slices.Reverse(want)
	for limit, lines := range map[int64]int{1 << 20: len(want), 1: 2} {
		var got []string
		for line := range Backward(log.dir, limit) {
			got = append(got, string(line))
		}
		if !slices.Equal(got, want[:lines]) {
			t.Errorf("a limit of %d gave %d lines: %.20q", limit, len(got), got)
		}
	}
}
