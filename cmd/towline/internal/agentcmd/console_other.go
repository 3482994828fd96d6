//go:build !windows

package agentcmd

// showEscapes has nothing to do where terminals always act on escape sequences.
func showEscapes() (restore func()) { return func() {} }
