package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Size returns a flag value that takes bytes as Docker does: 512m, 2G, 1.5GiB.
func Size(bytes *int64) pflag.Value { return (*byteSize)(bytes) }

type byteSize int64

const sizeUnits = "kmgt"

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$`)

func (s *byteSize) Type() string { return "size" }

func (s *byteSize) Set(text string) error {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return errors.New("write a size such as 512M or 2G")
	}
	size, _ := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		size *= float64(int64(1) << (10 * (strings.Index(sizeUnits, parts[2]) + 1)))
	}
	if size > 1<<60 {
		return errors.New("that is more than any machine has; write a size such as 512M or 2G")
	}
	*s = byteSize(size)
	return nil
}

func (s *byteSize) String() string {
	size, unit := int64(*s), ""
	for _, next := range strings.ToUpper(sizeUnits) {
		if size == 0 || size%1024 != 0 {
			break
		}
		size, unit = size/1024, string(next)
	}
	return strconv.FormatInt(size, 10) + unit
}
