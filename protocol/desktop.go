package protocol

// The operations on the sandbox's desktop. They read the fields of [Action] as the browser's do.
// All but desktop.screenshot and desktop.stop start a desktop if none runs, and all but desktop.stop
// answer with a [Desktop].
const (
	OpDesktopStart      = "desktop.start"
	OpDesktopStop       = "desktop.stop"
	OpDesktopScreenshot = "desktop.screenshot"
	OpDesktopClick      = "desktop.click"
	OpDesktopHover      = "desktop.hover"
	OpDesktopDrag       = "desktop.drag"
	OpDesktopScroll     = "desktop.scroll"
	OpDesktopType       = "desktop.type"
	OpDesktopPress      = "desktop.press"
)

// FeatureDesktop is the member of [Hello.Features] that says that the sandbox has a desktop's programs.
const FeatureDesktop = "desktop"

// Limits of the desktop.
const (
	MinDesktopSide = 320    // pixels
	MaxDesktopSide = 4096   // pixels
	MaxTyped       = 10_000 // characters in one desktop.type
)

// Desktop describes the sandbox's virtual display.
type Desktop struct {
	// Display is the value of DISPLAY that puts a command's windows there, such as ":1".
	Display string `json:"display"`
	Width   int    `json:"width"`
	Height  int    `json:"height"`
	// Port is the sandbox's port that serves noVNC, and Viewer is the rest of the URL, from its first
	// slash. Only desktop.start gives them. Viewer holds a key, with which anyone can use the desktop.
	Port   int    `json:"port,omitzero"`
	Viewer string `json:"viewer,omitzero"`
}
