package tools

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/image/draw"
	"golang.org/x/image/webp"

	"github.com/towline-dev/towline/internal/disk/textfile"
)

// A model API refuses a whole conversation that holds one image beyond its limits. The tightest
// are Anthropic's: 5 MiB of base64, and 2,000 pixels a side once there are more than 20 images.
const (
	largestImage = 5 << 20 / 4 * 3
	longestSide  = 2000
	// mostPixels bounds what is decoded, since a small file can claim any size. It admits a phone's photos.
	mostPixels = 52_000_000
)

// imageFormats has the types that models take.
var imageFormats = map[string]struct {
	header func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}{
	"image/png":  {png.DecodeConfig, png.Decode},
	"image/jpeg": {jpeg.DecodeConfig, jpeg.Decode},
	"image/gif":  {gif.DecodeConfig, gif.Decode},
	"image/webp": {webp.DecodeConfig, webp.Decode},
}

// imageType returns the media type of an image, and "" for any other content.
func imageType(content []byte) string {
	mediaType := http.DetectContentType(content)
	if _, known := imageFormats[mediaType]; !known {
		return ""
	}
	if _, _, isText := textfile.Decode(content); isText { // that happens to start as a GIF does
		return ""
	}
	return mediaType
}

// scaling lets the process hold one decoded image at a time.
var scaling sync.Mutex

// fitImage scales the result's image down until a model's API takes it. After an error there is no image.
func (r *run) fitImage() error {
	content := r.image
	format, known := imageFormats[r.mediaType]
	if !known {
		return nil
	}
	size, err := format.header(bytes.NewReader(content))
	if err == nil && max(size.Width, size.Height) <= longestSide && len(content) <= largestImage {
		return nil
	}
	isPhoto := r.mediaType == "image/jpeg"
	r.image, r.mediaType = nil, ""
	if err != nil {
		return damaged(err)
	}
	if int64(size.Width)*int64(size.Height) > mostPixels {
		return fmt.Errorf("the image has %d by %d pixels and the limit is %d million; make a smaller copy in /tmp "+
			"with shell_exec, and read that", size.Width, size.Height, mostPixels/1_000_000)
	}
	scaling.Lock()
	defer scaling.Unlock()
	picture, err := format.decode(bytes.NewReader(content))
	if err != nil {
		return damaged(err)
	}
	picture = scaleDown(picture)
	r.image, r.mediaType, err = encodeImage(picture, isPhoto)
	if exif := exifOf(content); err == nil && isPhoto && len(r.image)+len(exif) <= largestImage {
		r.image = slices.Insert(r.image, jpegStart, exif...)
	}
	if shown := picture.Bounds().Size(); err == nil && max(size.Width, size.Height) > longestSide {
		r.say("[The image has %d by %d pixels, and is shown at %d by %d: multiply positions by %.4g. "+
			"For detail, look at a part of it.]", size.Width, size.Height, shown.X, shown.Y,
			float64(max(size.Width, size.Height))/longestSide)
	}
	return err
}

// cutTallImage keeps the part of a long page that starts at top, since the whole would be scaled beyond reading.
func (r *run) cutTallImage(top int) error {
	format, known := imageFormats[r.mediaType]
	if !known {
		return nil
	}
	size, err := format.header(bytes.NewReader(r.image))
	height := max(longestSide, size.Width)
	// What cannot be decoded is for fitImage to report.
	if err != nil || int64(size.Width)*int64(size.Height) > mostPixels || top == 0 && size.Height <= height {
		return nil
	}
	content := r.image
	r.image, r.mediaType = nil, ""
	if top < 0 || top >= size.Height {
		return fmt.Errorf("the offset is %d, and the picture is %d pixels high", top, size.Height)
	}
	scaling.Lock()
	defer scaling.Unlock()
	picture, err := format.decode(bytes.NewReader(content))
	if err != nil {
		return damaged(err)
	}
	bottom := min(top+height, size.Height)
	part := image.NewRGBA(image.Rect(0, 0, size.Width, bottom-top))
	draw.Draw(part, part.Bounds(), picture, image.Pt(0, top), draw.Src)
	r.say("[This is pixels %d to %d, of %d from top to bottom.]", top, bottom, size.Height)
	if bottom < size.Height {
		r.say("[The picture goes on: call again with offset %d.]", bottom)
	}
	r.image, r.mediaType, err = encodeImage(part, false)
	return err
}

// jpegStart is the length of the marker that comes before a JPEG's segments.
const jpegStart = 2

// exifOf returns the segment of a JPEG that says, among other things, which way is up.
func exifOf(photo []byte) []byte {
	const header = 4 // a marker, and a length that counts itself
	for rest := photo[jpegStart:]; len(rest) > header && rest[0] == 0xff; {
		end := min(2+int(binary.BigEndian.Uint16(rest[2:])), len(rest))
		if bytes.HasPrefix(rest[header:], []byte("Exif\x00")) {
			return rest[:end]
		}
		rest = rest[end:]
	}
	return nil
}

func damaged(err error) error {
	return fmt.Errorf("the image is damaged (%w); inspect it with shell_exec", err)
}

// scaleDown goes by halves at most, since a longer step would skip pixels and lose thin lines.
func scaleDown(picture image.Image) image.Image {
	size := picture.Bounds().Size()
	whole := max(size.X, size.Y)
	for side := whole; side > longestSide; {
		side = max(side/2, longestSide)
		scale := func(length int) int { return max(int(int64(length)*int64(side)/int64(whole)), 1) }
		smaller := image.NewRGBA(image.Rect(0, 0, scale(size.X), scale(size.Y)))
		draw.ApproxBiLinear.Scale(smaller, smaller.Bounds(), picture, picture.Bounds(), draw.Src, nil)
		picture = smaller
	}
	return picture
}

// encodeImage prefers PNG, which keeps text sharp, for all but photos.
func encodeImage(picture image.Image, isPhoto bool) (content []byte, mediaType string, err error) {
	var out bytes.Buffer
	if !isPhoto {
		err = png.Encode(&out, picture)
		if err != nil || out.Len() <= largestImage {
			return out.Bytes(), "image/png", err
		}
	}
	// JPEG would show what is transparent as black.
	opaque := image.NewRGBA(picture.Bounds())
	draw.Draw(opaque, opaque.Bounds(), image.White, image.Point{}, draw.Src)
	draw.Draw(opaque, opaque.Bounds(), picture, picture.Bounds().Min, draw.Over)
	for quality := 85; ; quality /= 2 {
		out.Reset()
		err = jpeg.Encode(&out, opaque, &jpeg.Options{Quality: quality})
		if err != nil || out.Len() <= largestImage || quality == 0 {
			return out.Bytes(), "image/jpeg", err
		}
	}
}
