//go:build linux

package desktop

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/programs"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

//go:embed start.sh
var startScript string

// script is what the list of processes shows.
const script = "# the desktop\n" + `eval "$DESKTOP_SCRIPT"`

const (
	// Models point less well in larger pictures, which their APIs scale down.
	defaultWidth, defaultHeight = 1280, 800
	// Display 1 has noVNC's usual port, 6080.
	portOfDisplayZero = 6079
)

// A display is a desktop that has been started. The family's turn guards what changes in it.
type display struct {
	protocol.Desktop
	box     *runtime.Sandbox
	process *runtime.Process
	// socket is the path and query of its WebSocket, which hold the key.
	socket string

	restartsTold int
	// borrowed holds the characters for which the server has taken a spare key.
	borrowed []keysym
}

func (f *Family) launch(ctx context.Context, c *family.Call, box *runtime.Sandbox) (*display, error) {
	width, height := cmp.Or(c.Width, defaultWidth), cmp.Or(c.Height, defaultHeight)
	if min(width, height) < protocol.MinDesktopSide || max(width, height) > protocol.MaxDesktopSide {
		return nil, protocol.Errorf(protocol.BadRequest, "a desktop cannot be %d by %d; each side is from %d to %d",
			width, height, protocol.MinDesktopSide, protocol.MaxDesktopSide)
	}
	paths, err := programs.Find(ctx, box, programs.Xvnc, programs.NoVNC, programs.Websockify, programs.Openbox)
	if err != nil {
		return nil, err
	}
	if paths == nil {
		return nil, protocol.Errorf(protocol.Unavailable, "the sandbox has no desktop; ask the owner to install "+
			"Debian's tigervnc-standalone-server, novnc and openbox, or under Docker to use an image that has them")
	}
	number, err := f.freeNumber(box)
	if err != nil {
		return nil, err
	}
	key := rand.Text()
	cookie := make([]byte, 16)
	rand.Read(cookie)
	d := &display{box: box, socket: "websockify?token=" + key}
	d.Desktop = protocol.Desktop{
		Display: fmt.Sprintf(":%d", number), Width: width, Height: height, Port: portOfDisplayZero + number,
		Viewer: "/vnc.html#autoconnect=1&reconnect=1&resize=scale&path=" + url.QueryEscape(d.socket),
	}
	label := fsguard.Label{Summary: "the desktop"}
	d.process, err = box.Spawn(ctx, runtime.ProcessConfig{
		Script: script, Dir: "/", Restart: true,
		// Other users can read a process's arguments, but not its environment.
		Env: map[string]string{
			"PATH": programs.SystemPath, "DISPLAY": d.Display, "DESKTOP_PORT": strconv.Itoa(d.Port),
			"DESKTOP_SCRIPT": startScript, "DESKTOP_SIZE": fmt.Sprintf("%dx%d", width, height),
			"DESKTOP_KEY": key, "DESKTOP_COOKIE": hex.EncodeToString(cookie),
			"DESKTOP_XVNC": paths[0], "DESKTOP_NOVNC": paths[1],
			"DESKTOP_WEBSOCKIFY": paths[2], "DESKTOP_OPENBOX": paths[3],
		},
		OnStart: func() func(uint64) { return f.config.Workspace.StartingBackground(label) },
	})
	return d, err
}

// freeNumber picks a display whose port the sandbox does not use.
func (f *Family) freeNumber(box *runtime.Sandbox) (int, error) {
	taken, err := box.Ports()
	number := 1
	// The host's network has the owner's own displays, and those of other sessions.
	if f.config.Sandbox.Built().Network == runtime.NetworkHost {
		number = 10_000 + mathrand.IntN(10_000)
	}
	for slices.Contains(taken, portOfDisplayZero+number) {
		number++
	}
	return number, err
}

// await connects to the display, which may be starting or restarting, and lets it fail so many times.
func (d *display) await(ctx context.Context, failures int) (*vnc, error) {
	lastRun := d.process.Status().Restarts + failures
	for {
		conn, err := dial(ctx, d.box, d.Port, d.socket)
		if !errors.Is(err, errLost) {
			return conn, err
		}
		status := d.process.Status()
		if !status.Running || status.Restarts > lastRun {
			said := programs.LastLines(d.process.Output().View(4 << 10).Stderr)
			return nil, protocol.Errorf(protocol.Unavailable, "the desktop does not run, and says %q", said)
		}
		if err := sleep(ctx, 25*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (d *display) stop() {
	_ = d.process.Signal("KILL") // it fails only if the sandbox has gone
	select {
	case <-d.process.Done():
	case <-time.After(10 * time.Second):
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
