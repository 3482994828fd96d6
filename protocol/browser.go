package protocol

// The operations that drive the sandbox's browser. Each answers with a [Page].
const (
	OpBrowserNavigate   = "browser.navigate"
	OpBrowserBack       = "browser.back"
	OpBrowserWait       = "browser.wait"
	OpBrowserSnapshot   = "browser.snapshot"
	OpBrowserScreenshot = "browser.screenshot"
	OpBrowserConsole    = "browser.console"
	OpBrowserClick      = "browser.click"
	OpBrowserHover      = "browser.hover"
	OpBrowserType       = "browser.type"
	OpBrowserPress      = "browser.press"
	OpBrowserSelect     = "browser.select"
	OpBrowserScroll     = "browser.scroll"
	OpBrowserDrag       = "browser.drag"
	OpBrowserDialog     = "browser.dialog"
	OpBrowserUpload     = "browser.upload"
	OpBrowserDownload   = "browser.download"
	OpBrowserEvaluate   = "browser.evaluate"
	OpBrowserResize     = "browser.resize"
	OpBrowserClose      = "browser.close"
)

// The members of [Hello.Features] that say what the sandbox has installed.
const (
	FeatureBrowser = "browser"
	FeatureOCR     = "ocr"
)

// NewTab, as [Action.Tab], makes browser.navigate open a tab.
const NewTab = "new"

// Limits of the browser. Sizes are in bytes and times in seconds.
const (
	DefaultSnapshot = 24_000
	MaxSnapshot     = 1 << 20
	// A screenshot stays within what the APIs of models accept.
	MaxScreenshot     = 5 << 20 / 4 * 3
	MaxScreenshotSide = 8000 // pixels
	MaxTabs           = 32
	MaxValues         = 100 // each of Action.Values and Action.Paths

	DefaultBrowserTimeout = 30
)

// Action holds the fields of a [Request] that act on a page or on the desktop. In JSON they
// stand beside the others.
//
// The browser's operations also read Timeout, and Length, which bounds the snapshot. browser.snapshot
// reads Offset, browser.drag To, and browser.download Path.
type Action struct {
	// Tab names the tab to act in, which becomes the current one. Empty means the current one,
	// except in browser.close, where it means the whole browser.
	Tab string `json:"tab,omitzero"`
	URL string `json:"url,omitzero" limit:"command"`
	// Ref names an element as a snapshot does, such as "e5". No other element ever gets the same name.
	Ref string `json:"ref,omitzero"`
	// X and Y stand in for Ref in browser.click, browser.hover and browser.scroll. They count pixels
	// from the top left of the view.
	X int `json:"x,omitzero" limit:"uint16"`
	Y int `json:"y,omitzero" limit:"uint16"`
	// ToX and ToY are where desktop.drag ends.
	ToX int `json:"to_x,omitzero" limit:"uint16"`
	ToY int `json:"to_y,omitzero" limit:"uint16"`
	// Button is "left", which is the default, "middle" or "right".
	Button string `json:"button,omitzero"`
	Double bool   `json:"double,omitzero"`
	// Keys are the chords that browser.press presses in turn, as in "Control+a Backspace", or the
	// modifiers that browser.click holds.
	Keys string `json:"keys,omitzero" limit:"glob"`

	// Text is what browser.type puts in a field, browser.wait waits for, or browser.dialog answers.
	Text string `json:"text,omitzero" limit:"command"`
	// Submit presses Enter after typing.
	Submit bool `json:"submit,omitzero"`
	// Gone waits until Text is no longer shown.
	Gone bool `json:"gone,omitzero"`
	// Accept chooses a dialog's OK.
	Accept bool `json:"accept,omitzero"`
	// Values are the labels or values of the options for browser.select.
	Values []string `json:"values,omitzero"`
	// Paths are the files for browser.upload.
	Paths []string `json:"paths,omitzero"`
	// Script is JavaScript for browser.evaluate: an expression, or a function that is given Ref's element.
	Script string `json:"script,omitzero" limit:"command"`

	// Direction is "up", "down", "left" or "right". browser.scroll moves by Pixels, or else by most of the view.
	Direction string `json:"direction,omitzero"`
	Pixels    int    `json:"pixels,omitzero"`
	// Width and Height are the view's new size in browser.resize.
	Width  int `json:"width,omitzero" limit:"uint16"`
	Height int `json:"height,omitzero" limit:"uint16"`

	// FullPage makes a screenshot of the whole page, and OCR reads its text into [Result.Text].
	FullPage bool `json:"full_page,omitzero"`
	OCR      bool `json:"ocr,omitzero"`
}

// Page is the state of a tab after an action. All its text is the page's own, and may be hostile.
type Page struct {
	Tab   string `json:"tab"`
	URL   string `json:"url"`
	Title string `json:"title,omitzero"`
	// Status is the HTTP status of the document.
	Status int `json:"status,omitzero"`
	// Loading means that the document had not finished loading.
	Loading bool `json:"loading,omitzero"`
	// Snapshot outlines what the page shows, one element a line.
	Snapshot string `json:"snapshot,omitzero"`
	// Offset is the number of lines left out before the snapshot. Next, if lines follow it, is the
	// offset at which browser.snapshot continues.
	Offset int64 `json:"offset,omitzero"`
	Next   int64 `json:"next,omitzero"`
	// Dialog, while it is open, blocks the page, which then has no snapshot.
	Dialog *Dialog `json:"dialog,omitzero"`
	// Messages are the errors, warnings and failed requests since the tab's last result.
	// browser.console gives all that are kept, of every level.
	Messages []PageMessage `json:"messages,omitzero"`
	// Downloads names the files that wait for browser.download, the oldest first.
	Downloads []string `json:"downloads,omitzero"`
	// Tabs lists every tab, if there are several.
	Tabs []Tab `json:"tabs,omitzero"`
}

// Tab describes an open tab.
type Tab struct {
	Tab   string `json:"tab"`
	URL   string `json:"url"`
	Title string `json:"title,omitzero"`
}

// Dialog is a question of the page's, which browser.dialog answers.
type Dialog struct {
	// Kind is "alert", "confirm", "prompt" or "beforeunload".
	Kind string `json:"kind"`
	Text string `json:"text,omitzero"`
}

// PageMessage is a line of the browser's console.
type PageMessage struct {
	// Level is "error", "warning", "info" or "debug", or "request" for a request that failed.
	Level string `json:"level"`
	Text  string `json:"text"`
	// Source is the script's URL and line, or the URL that was requested.
	Source string `json:"source,omitzero"`
}
