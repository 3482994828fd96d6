//go:build linux

package desktop

import (
	"bufio"
	"image"
	"io"
	"strings"
	"testing"
)

func TestAServerIsNotBelieved(t *testing.T) {
	const (
		admitted = version + "\x01\x01" + "\x00\x00\x00\x00"
		format   = "0123456789abcdef"
		twoByOne = admitted + "\x00\x02\x00\x01" + format + "\x00\x00\x00\x01n"
		oneArea  = "\x00\x00\x00\x01"
		raw      = "\x00\x00\x00\x00"
		whole    = oneArea + "\x00\x00\x00\x00\x00\x02\x00\x01"
	)
	for name, test := range map[string]struct {
		says string
		want error
	}{
		"sound":            {twoByOne + "\x02" + "\x03...\x00\x00\x00\x02hi" + whole + raw + "RGB.rgb.", nil},
		"another protocol": {"SSH-2.0-OpenSSH_9.2\r\n", errMalformed},
		"huge screen":      {admitted + "\xff\xff\xff\xff" + format + raw, errMalformed},
		"no screen":        {admitted + raw + format + raw, errMalformed},
		"endless name":     {admitted + "\x00\x02\x00\x01" + format + "\xff\xff\xff\xff", errLost},
		"off the screen":   {twoByOne + oneArea + "\x00\x01\x00\x00\x00\x02\x00\x01" + raw + "RGB.rgb.", errMalformed},
		"compressed":       {twoByOne + whole + "\x00\x00\x00\x10" + "RGB.rgb.", errMalformed},
		"unknown message":  {twoByOne + "\x09", errMalformed},
		"cut short":        {twoByOne + whole + raw + "RGB", errLost},
	} {
		v := &vnc{in: strings.NewReader(test.says), out: bufio.NewWriter(io.Discard)}
		picture := image.NewRGBA(image.Rect(0, 0, 2, 1))
		err := v.greet()
		if err == nil {
			err = v.paint(picture)
		}
		if err != test.want || err == nil && string(picture.Pix) != "RGB\xffrgb\xff" {
			t.Errorf("%s: got %v and %q", name, err, picture.Pix)
		}
	}
}
