//go:build linux

package browser

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// places has the patterns at which each feature's program is looked for, the best first. PATH is not
// searched, since it may lead into the workspace: a file that the agent wrote would then run unapproved.
var places = map[string][]string{
	protocol.FeatureBrowser: {
		"/usr/bin/chromium", "/usr/local/bin/chromium", "/opt/google/chrome/chrome",
		// This is Fedora's. /usr/bin/chromium-browser is passed over, since Ubuntu's only starts a snap.
		"/usr/lib64/chromium-browser/chromium-browser",
		"~/" + playwrightCache + "/chromium-*/chrome-linux*/chrome",
	},
	protocol.FeatureOCR: {"/usr/bin/tesseract", "/usr/local/bin/tesseract"},
}

const (
	playwrightCache = ".cache/ms-playwright"
	systemPath      = "/usr/local/bin:/usr/bin:/bin"
)

var errNoBrowser = protocol.Errorf(protocol.Unavailable, "the sandbox has no browser; ask the owner to install "+
	"Chromium (Debian's package is chromium) or Google Chrome, or under Docker to use an image that has it")

// Features names what the sandbox has programs for. It starts no sandbox, so it knows nothing of a
// Docker image until one runs.
func (f *Family) Features(ctx context.Context) (features []string) {
	for _, feature := range []string{protocol.FeatureBrowser, protocol.FeatureOCR} {
		if f.seenFromHost(feature) || slices.Contains(f.featuresInside(ctx), feature) {
			features = append(features, feature)
		}
	}
	return features
}

// seenFromHost needs no process, and so notices a program that was installed a moment ago.
func (f *Family) seenFromHost(feature string) bool {
	for _, place := range places[feature] {
		// Bubblewrap shows the host's system directories as they are.
		if _, err := os.Stat(place); err == nil && f.config.Kind == runtime.Bwrap {
			return true
		}
	}
	return feature == protocol.FeatureBrowser && f.homeHasBrowser()
}

// homeHasBrowser reports whether a command has run `playwright install chromium`.
func (f *Family) homeHasBrowser() bool {
	home, err := f.openOwn("home")
	if err != nil {
		return false
	}
	defer home.Close()
	dir, err := home.OpenFile(playwrightCache, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(100) // an empty directory is an error
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "chromium-") })
}

// featuresInside asks the running sandbox, once.
func (f *Family) featuresInside(ctx context.Context) []string {
	if known := f.foundInside.Load(); known != nil {
		return *known
	}
	box := f.config.Sandbox.Current()
	if box == nil || f.config.Gate.Paused() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var features []string
	for feature := range places {
		program, err := find(ctx, box, feature)
		if err != nil {
			return nil
		}
		if program != "" {
			features = append(features, feature)
		}
	}
	f.foundInside.Store(&features)
	return features
}

// find returns the path of a feature's program in the sandbox, or "".
func find(ctx context.Context, box *runtime.Sandbox, feature string) (string, error) {
	script := "for path in " + strings.Join(places[feature], " ") +
		`; do if [ -x "$path" ]; then printf %s "$path"; break; fi; done`
	found, _, err := output(ctx, box, runtime.Command{Script: script})
	return string(found.Stdout), err
}

// output runs a command of the daemon's own, away from the workspace.
func output(ctx context.Context, box *runtime.Sandbox, cmd runtime.Command) (runtime.View, runtime.Exit, error) {
	const limit = 256 << 10
	cmd.Dir = "/"
	cmd.Output = box.NewOutput(false)
	defer cmd.Output.Release()
	exit, err := box.Exec(ctx, cmd)
	return cmd.Output.View(limit), exit, err
}

// ReadText returns the text in a PNG or JPEG, as the sandbox's tesseract reads it.
func ReadText(ctx context.Context, box *runtime.Sandbox, image []byte) (string, error) {
	program, err := find(ctx, box, protocol.FeatureOCR)
	if err != nil {
		return "", err
	}
	if program == "" {
		return "", protocol.Errorf(protocol.Unavailable, "the sandbox cannot read text from a picture; go without "+
			"ocr, or ask the owner to install tesseract (Debian's package is tesseract-ocr)")
	}
	view, exit, err := output(ctx, box, runtime.Command{
		Script: `"$PROGRAM" stdin stdout --dpi 96`,
		// On a screenshot, threads cost more time than they save.
		Env:   map[string]string{"PROGRAM": program, "OMP_THREAD_LIMIT": "1"},
		Stdin: bytes.NewReader(image),
	})
	if err == nil && exit.Code != 0 {
		err = protocol.Errorf(protocol.Unavailable, "tesseract failed: %s", lastLines(view.Stderr))
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(view.Stdout)), ""), err
}

func lastLines(output []byte) string {
	const limit = 600
	return strings.ToValidUTF8(strings.TrimSpace(string(output[max(0, len(output)-limit):])), "")
}
