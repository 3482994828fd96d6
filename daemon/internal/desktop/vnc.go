//go:build linux

package desktop

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"net"
	"syscall"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// The messages of the remote framebuffer protocol, RFC 6143, that are used here.
const (
	version    = "RFB 003.008\n"
	noSecurity = 1

	setPixelFormat, updateRequest, keyEvent, pointerEvent = 0, 3, 4, 5 // to the server
	update, bell, cutText                                 = 0, 2, 3    // from it
)

var (
	errLost = protocol.Errorf(protocol.Unavailable,
		"the connection to the desktop broke, so input may have been sent in part; take a screenshot to see")
	errMalformed = protocol.Errorf(protocol.Unavailable,
		"what answers on the desktop's port is not its VNC server; end it with desktop.stop, and start another")
)

// A vnc is a connection to the display. After a failure its methods do nothing, and err says why. When it
// closes, the server lets go of the keys that it holds.
type vnc struct {
	in    io.Reader
	out   *bufio.Writer
	close func()
	size  image.Point
	err   error
}

// dial connects through the WebSocket that noVNC uses. The end of ctx closes the connection.
func dial(ctx context.Context, box *runtime.Sandbox, port int, path string) (*vnc, error) {
	conn, err := box.Dial(ctx, port)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errLost
	}
	if err != nil {
		return nil, err
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	// The library sets no limit on the answer's headers.
	const maxHeaders = 64 << 10
	limited := &limitedConn{conn, io.LimitedReader{R: conn, N: maxHeaders}}
	dialer := websocket.Dialer{NetDial: func(string, string) (net.Conn, error) { return limited, nil }}
	socket, _, err := dialer.Dial("ws://localhost/"+path, nil)
	if err != nil {
		hangUp()
		return nil, errLost
	}
	limited.reader.N = 1 << 62
	v := &vnc{in: websocket.JoinMessages(socket, ""), out: bufio.NewWriter(messageWriter{socket}), close: hangUp}
	if err := v.greet(); err != nil {
		hangUp()
		return nil, err
	}
	return v, nil
}

type limitedConn struct {
	net.Conn
	reader io.LimitedReader
}

func (c *limitedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

type messageWriter struct{ socket *websocket.Conn }

func (w messageWriter) Write(p []byte) (int, error) {
	return len(p), w.socket.WriteMessage(websocket.BinaryMessage, p)
}

func (v *vnc) check(err error) {
	if v.err == nil && err != nil {
		v.err = errLost
	}
}

func (v *vnc) require(sound bool) {
	if v.err == nil && !sound {
		v.err = errMalformed
	}
}

// send writes one message, from values of a fixed size.
func (v *vnc) send(fields ...any) {
	for _, field := range fields {
		if v.err == nil {
			v.check(binary.Write(v.out, binary.BigEndian, field))
		}
	}
	v.check(v.out.Flush())
}

func (v *vnc) fill(buffer []byte) {
	if v.err == nil {
		_, err := io.ReadFull(v.in, buffer)
		v.check(err)
	}
}

func (v *vnc) skip(count int64) {
	if v.err == nil {
		_, err := io.CopyN(io.Discard, v.in, count)
		v.check(err)
	}
}

func receive[T any](v *vnc) (value T) {
	if v.err == nil {
		v.check(binary.Read(v.in, binary.BigEndian, &value))
	}
	return value
}

func (v *vnc) greet() error {
	theirs := receive[[len(version)]byte](v)
	v.require(string(theirs[:]) == version)
	v.send([]byte(version))
	v.skip(int64(receive[uint8](v))) // the kinds of security on offer
	v.send(uint8(noSecurity))
	v.require(receive[uint32](v) == 0)
	const shareWithOthers = true
	v.send(shareWithOthers)
	screen := receive[struct {
		Width, Height uint16
		_             [16]byte
		NameLength    uint32
	}](v)
	v.size = image.Pt(int(screen.Width), int(screen.Height))
	v.require(min(v.size.X, v.size.Y) > 0 && max(v.size.X, v.size.Y) <= protocol.MaxDesktopSide)
	v.skip(int64(screen.NameLength))
	// Pixels are to come as image.RGBA lays them out: 32 bits, little-endian, true colour, red lowest.
	v.send([4]byte{setPixelFormat}, [4]byte{32, 24, 0, 1}, [3]uint16{255, 255, 255}, [6]byte{0, 8, 16})
	return v.err
}

// paint fills a picture from the top left of the screen. The server takes messages in order, so by then it
// has also dealt with all input.
func (v *vnc) paint(picture *image.RGBA) error {
	size := picture.Rect.Size()
	v.send([2]byte{updateRequest}, [4]uint16{0, 0, uint16(size.X), uint16(size.Y)})
	for v.err == nil {
		switch kind := receive[uint8](v); kind {
		case update:
			v.skip(1)
			for range receive[uint16](v) {
				v.paintRectangle(picture)
			}
			return v.err
		case cutText:
			v.skip(3)
			v.skip(int64(receive[uint32](v)))
		default:
			v.require(kind == bell)
		}
	}
	return v.err
}

func (v *vnc) paintRectangle(picture *image.RGBA) {
	header := receive[struct {
		X, Y, Width, Height uint16
		Encoding            int32
	}](v)
	area := image.Rect(0, 0, int(header.Width), int(header.Height)).Add(image.Pt(int(header.X), int(header.Y)))
	const raw = 0
	v.require(header.Encoding == raw && area.Max.X <= v.size.X && area.Max.Y <= v.size.Y)
	// The server may send more than was asked for, such as the pointer.
	if !area.In(picture.Rect) || area.Empty() {
		v.skip(4 * int64(area.Dx()) * int64(area.Dy()))
		return
	}
	for y := area.Min.Y; y < area.Max.Y && v.err == nil; y++ {
		row := picture.Pix[picture.PixOffset(area.Min.X, y):][:4*area.Dx()]
		v.fill(row)
		for alpha := 3; alpha < len(row); alpha += 4 {
			row[alpha] = 255
		}
	}
}

// finish returns once the server has dealt with all that was sent.
func (v *vnc) finish() error { return v.paint(image.NewRGBA(image.Rect(0, 0, 1, 1))) }

func (v *vnc) key(sym keysym, down bool) { v.send(uint8(keyEvent), down, uint16(0), sym) }

// point moves the pointer, and holds down the buttons whose bits are set.
func (v *vnc) point(at image.Point, buttons uint8) {
	v.send([2]byte{pointerEvent, buttons}, uint16(at.X), uint16(at.Y))
}
