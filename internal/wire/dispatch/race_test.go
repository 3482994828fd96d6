//go:build race

package dispatch_test

// The race detector would make the largest runs take minutes, so they shrink.
// Run this package without it too.
const shrink = 10
