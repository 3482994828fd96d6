package agentcmd

import "golang.org/x/sys/windows"

// showEscapes makes the console act on escape sequences, until restore is called.
func showEscapes() (restore func()) {
	var mode uint32
	if windows.GetConsoleMode(windows.Stdout, &mode) != nil {
		return func() {}
	}
	_ = windows.SetConsoleMode(windows.Stdout, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
	return func() { _ = windows.SetConsoleMode(windows.Stdout, mode) }
}
