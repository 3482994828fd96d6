//go:build !race

package dispatch_test

const shrink = 1
