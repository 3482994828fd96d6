package tools

import (
	"bytes"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"

	"github.com/towline-dev/towline/internal/disk/textfile"
)

// A model API refuses a whole conversation that holds one image beyond its
// limits, which are commonly 5 MiB of base64 and 8,000 pixels a side.
const (
	largestImage = 5 << 20 / 4 * 3
	longestSide  = 8000
)

// imageHeaders has the types that models take. The standard library cannot read WebP.
var imageHeaders = map[string]func(io.Reader) (image.Config, error){
	"image/png": png.DecodeConfig, "image/jpeg": jpeg.DecodeConfig, "image/gif": gif.DecodeConfig, "image/webp": nil,
}

// imageType returns the media type of an image, and "" for any other content.
func imageType(content []byte) string {
	mediaType := http.DetectContentType(content)
	if _, known := imageHeaders[mediaType]; !known {
		return ""
	}
	if _, _, isText := textfile.Decode(content); isText { // that happens to start as a GIF does
		return ""
	}
	return mediaType
}

func (r *run) sayImage(path, mediaType string, content []byte) error {
	const shrink = "make a smaller copy in the workspace with shell_exec, and read that"
	if len(content) > largestImage {
		return fmt.Errorf("the image has %d bytes and the limit is %d; %s", len(content), largestImage, shrink)
	}
	if readHeader := imageHeaders[mediaType]; readHeader != nil {
		size, err := readHeader(bytes.NewReader(content))
		if err != nil {
			return fmt.Errorf("the image is damaged (%w); inspect it with shell_exec", err)
		}
		if max(size.Width, size.Height) > longestSide {
			return fmt.Errorf("the image has %d by %d pixels and the limit is %d a side; %s",
				size.Width, size.Height, longestSide, shrink)
		}
	}
	r.image, r.mediaType = content, mediaType
	r.say("%s (%s, %d bytes)", visible(path), mediaType, len(content))
	return nil
}
