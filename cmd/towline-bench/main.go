// Command towline-bench measures Towline beside its peers. docs/performance.md
// gives the method and the current figures.
package main

import (
	"os"

	"github.com/towline-dev/towline/cmd/towline-bench/internal/bench"
)

func main() { os.Exit(bench.Main()) }
