// Command towline-gateway serves sandboxes over REST and gRPC.
package main

import (
	"os"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/gatewaycmd"
)

func main() { os.Exit(gatewaycmd.Main()) }
