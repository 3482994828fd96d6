//go:build linux

// Package programs finds and runs the sandbox's programs on which the browser and the desktop depend.
package programs

import (
	"bytes"
	"context"
	"strings"

	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// SystemPath is a PATH that does not lead into the workspace.
const SystemPath = "/usr/local/bin:/usr/bin:/bin"

// A Program is the patterns at which it is looked for, the best first. PATH is not searched, since it may
// lead into the workspace: a file that the agent wrote would then run unapproved.
type Program []string

const playwrightCache = ".cache/ms-playwright"

// The programs. NoVNC is the directory of its pages.
var (
	Chromium = Program{
		"/usr/bin/chromium", "/usr/local/bin/chromium", "/opt/google/chrome/chrome",
		// This is Fedora's. /usr/bin/chromium-browser is passed over, since Ubuntu's only starts a snap.
		"/usr/lib64/chromium-browser/chromium-browser",
		"~/" + playwrightCache + "/chromium-*/chrome-linux*/chrome",
	}
	Xvnc       = Program{"/usr/bin/Xtigervnc", "/usr/bin/Xvnc"}
	NoVNC      = Program{"/usr/share/novnc"}
	Websockify = Program{"/usr/bin/websockify", "/usr/local/bin/websockify"}
	Openbox    = Program{"/usr/bin/openbox"}
	tesseract  = Program{"/usr/bin/tesseract", "/usr/local/bin/tesseract"}
)

// Find returns the path of each program in the sandbox, or nil if any is missing.
func Find(ctx context.Context, box *runtime.Sandbox, wanted ...Program) ([]string, error) {
	var script strings.Builder
	for _, places := range wanted {
		script.WriteString("for path in " + strings.Join(places, " "))
		script.WriteString(`; do if [ -x "$path" ]; then printf '%s\0' "$path"; break; fi; done` + "\n")
	}
	found, _, err := Run(ctx, box, runtime.Command{Script: script.String()})
	paths := strings.FieldsFunc(string(found.Stdout), func(r rune) bool { return r == 0 })
	if len(paths) != len(wanted) {
		return nil, err
	}
	return paths, err
}

// Run runs a command of the daemon's own, away from the workspace.
func Run(ctx context.Context, box *runtime.Sandbox, cmd runtime.Command) (runtime.View, runtime.Exit, error) {
	const limit = 256 << 10
	cmd.Dir = "/"
	cmd.Output = box.NewOutput(false)
	defer cmd.Output.Release()
	exit, err := box.Exec(ctx, cmd)
	return cmd.Output.View(limit), exit, err
}

// ReadText returns the text in a PNG or JPEG, as the sandbox's tesseract reads it.
func ReadText(ctx context.Context, box *runtime.Sandbox, image []byte) (string, error) {
	paths, err := Find(ctx, box, tesseract)
	if err != nil {
		return "", err
	}
	if paths == nil {
		return "", protocol.Errorf(protocol.Unavailable, "the sandbox cannot read text from a picture; go without "+
			"ocr, or ask the owner to install tesseract (Debian's package is tesseract-ocr)")
	}
	view, exit, err := Run(ctx, box, runtime.Command{
		Script: `"$PROGRAM" stdin stdout --dpi 96`,
		// On a screenshot, threads cost more time than they save.
		Env:   map[string]string{"PROGRAM": paths[0], "OMP_THREAD_LIMIT": "1"},
		Stdin: bytes.NewReader(image),
	})
	if err == nil && exit.Code != 0 {
		err = protocol.Errorf(protocol.Unavailable, "tesseract failed: %s", LastLines(view.Stderr))
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(view.Stdout)), ""), err
}

// LastLines returns the end of a program's output, where it says why it failed.
func LastLines(output []byte) string {
	const limit = 600
	return strings.ToValidUTF8(strings.TrimSpace(string(output[max(0, len(output)-limit):])), "")
}
