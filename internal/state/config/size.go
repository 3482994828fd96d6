package config

import (
	"errors"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"
)

// Size returns a flag value that takes bytes as Docker does: 512m, 2G, 1.5GiB.
func Size(bytes *int64) pflag.Value { return (*byteSize)(bytes) }

type byteSize int64

const largestSize = 1 << 60

func (s *byteSize) Type() string { return "size" }

func (s *byteSize) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	if strings.HasSuffix(text, "i") {
		text += "b" // Kubernetes writes 2Gi
	}
	size, err := units.RAMInBytes(text)
	if err != nil {
		return errors.New("write a size such as 512M or 2G")
	}
	if size < 0 || size > largestSize { // one that overflowed may be negative
		return errors.New("that is more than any machine has; write a size such as 512M or 2G")
	}
	*s = byteSize(size)
	return nil
}

// String is exact, unlike units.BytesSize, since a service's unit repeats it.
func (s *byteSize) String() string {
	size, unit := int64(*s), ""
	for _, next := range "KMGT" {
		if size == 0 || size%units.KiB != 0 {
			break
		}
		size, unit = size/units.KiB, string(next)
	}
	return strconv.FormatInt(size, 10) + unit
}
