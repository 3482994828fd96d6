// Command towline shares a folder with an AI agent, and lets an agent reach one.
package main

import (
	"os"

	"github.com/towline-dev/towline/cmd/towline/internal/cli"
)

func main() { os.Exit(cli.Main()) }
