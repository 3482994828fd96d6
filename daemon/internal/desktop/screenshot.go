//go:build linux

package desktop

import (
	"bytes"
	"context"
	"hash/crc32"
	"image"
	"image/jpeg"
	"image/png"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/programs"
	"github.com/towline-dev/towline/protocol"
)

// stillness is how long the screen must stay the same to count as settled. A caret blinks more slowly.
const stillness = 250 * time.Millisecond

func (a *action) screenshot(ctx context.Context) error {
	picture, err := a.settled(ctx)
	if err != nil {
		return err
	}
	content, err := encode(picture)
	if err == nil && a.Fits != nil {
		err = a.Fits(int64(len(content)))
	}
	if err != nil {
		return err
	}
	a.Result.Content = content
	if a.OCR {
		a.Result.Text, err = programs.ReadText(ctx, a.display.box, content)
	}
	return err
}

// settled returns the screen once it holds still, or when the request has waited long enough.
func (a *action) settled(ctx context.Context) (*image.RGBA, error) {
	picture := image.NewRGBA(image.Rectangle{Max: a.size})
	deadline := time.Now().Add(family.Seconds(a.Wait))
	err := a.paint(picture)
	for err == nil && time.Now().Before(deadline) {
		before := crc32.ChecksumIEEE(picture.Pix)
		if err := sleep(ctx, stillness); err != nil {
			return nil, err
		}
		err = a.paint(picture)
		if crc32.ChecksumIEEE(picture.Pix) == before {
			break
		}
	}
	return picture, err
}

// encode gives a PNG, or where that is too large the best JPEG that is not.
func encode(picture image.Image) ([]byte, error) {
	var out bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	err := encoder.Encode(&out, picture)
	for quality := 80; err == nil && out.Len() > protocol.MaxScreenshot; quality /= 2 {
		if quality == 0 {
			return nil, protocol.Errorf(protocol.TooLarge,
				"the screenshot has over %d bytes; start a smaller desktop", protocol.MaxScreenshot)
		}
		out.Reset()
		err = jpeg.Encode(&out, picture, &jpeg.Options{Quality: quality})
	}
	return out.Bytes(), err
}
