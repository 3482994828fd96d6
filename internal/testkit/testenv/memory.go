package testenv

import (
	"runtime"
	"testing"
)

// Allocated returns the bytes that the whole process allocates while work runs.
// So the test must not be parallel, must let its own background work end first,
// and must leave a margin for what earlier tests left running.
func Allocated(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// Allocations returns exactly how often a short piece of work allocates. Other
// goroutines can only add to a count, so it takes the lowest of many.
func Allocations(work func()) int {
	fewest := testing.AllocsPerRun(1, work)
	for range 100 {
		fewest = min(fewest, testing.AllocsPerRun(1, work))
	}
	return int(fewest)
}
