package testenv

import "runtime"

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
