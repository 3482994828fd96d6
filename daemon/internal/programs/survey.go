//go:build linux

package programs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/towline-dev/towline/daemon/internal/clock"
	"github.com/towline-dev/towline/daemon/internal/sandbox"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

var features = []struct {
	name  string
	needs []Program
}{
	{protocol.FeatureBrowser, []Program{Chromium}},
	{protocol.FeatureOCR, []Program{tesseract}},
	{protocol.FeatureDesktop, []Program{Xvnc, NoVNC, Websockify, Openbox}},
}

// A Survey tells hello what the sandbox has programs for.
type Survey struct {
	Sandbox *sandbox.Lazy
	Gate    *clock.Gate

	asked atomic.Pointer[answer]
}

// An answer is what one sandbox has said of its programs. The next may come from another image.
type answer struct {
	box      *runtime.Sandbox
	features []string
}

// images holds the features that each Docker image was last found to have, by [imageOf]. So of a gateway's
// many sandboxes, only the first is started for a hello.
var images sync.Map

func imageOf(config runtime.Config) string { return fmt.Sprintf("%q %q", config.Image, config.Mounts) }

// Features starts a sandbox only to look into a Docker image of which nothing is known.
func (s *Survey) Features(ctx context.Context, config runtime.Config) (found []string) {
	inside := sync.OnceValue(func() []string { return s.featuresInside(ctx, config) })
	for _, feature := range features {
		unseen := slices.ContainsFunc(feature.needs, func(p Program) bool { return !p.seenFromHost(config) })
		if !unseen || slices.Contains(inside(), feature.name) {
			found = append(found, feature.name)
		}
	}
	return found
}

// seenFromHost needs no process, and so notices a program that was installed a moment ago.
func (p Program) seenFromHost(config runtime.Config) bool {
	return slices.ContainsFunc(p, func(place string) bool {
		if strings.Contains(place, playwrightCache) {
			return homeHasBrowser(config.StateDir)
		}
		// Bubblewrap shows the host's system directories as they are.
		_, err := os.Stat(place)
		return err == nil && config.Kind == runtime.Bwrap
	})
}

// homeHasBrowser reports whether a command has run `playwright install chromium`.
func homeHasBrowser(stateDir string) bool {
	home, err := os.OpenRoot(filepath.Join(stateDir, "home"))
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
func (s *Survey) featuresInside(ctx context.Context, config runtime.Config) []string {
	const patience = 20 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	box := s.Sandbox.Current()
	if box == nil && config.Kind == runtime.Docker {
		if known, ok := images.Load(imageOf(config)); ok {
			return known.([]string)
		}
		box, _ = s.Sandbox.Start(ctx) // the first command will say why it cannot start
	}
	if known := s.asked.Load(); known != nil && known.box == box {
		return known.features
	}
	if box == nil || s.Gate.Paused() {
		return nil
	}
	var found []string
	for _, feature := range features {
		paths, err := Find(ctx, box, feature.needs...)
		if err != nil {
			return nil
		}
		if paths != nil {
			found = append(found, feature.name)
		}
	}
	s.asked.Store(&answer{box, found})
	// What a command has installed in one sandbox's home says nothing of the image.
	if built := s.Sandbox.Built(); built != nil && built.Kind == runtime.Docker && !homeHasBrowser(built.StateDir) {
		images.Store(imageOf(*built), found)
	}
	return found
}
