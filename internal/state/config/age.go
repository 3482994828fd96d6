package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Age returns a flag value for a length of time above zero, which may be whole days, as in 30d.
func Age(value *time.Duration) pflag.Value { return (*age)(value) }

type age time.Duration

func (a *age) Type() string { return "time" }

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (a *age) Set(text string) error {
	written := strings.ToLower(strings.TrimSpace(text))
	number, inDays := strings.CutSuffix(written, "d")
	if days, err := strconv.ParseUint(number, 10, 32); inDays && err == nil {
		written = fmt.Sprint(days*24, "h")
	}
	length, err := time.ParseDuration(written)
	if err != nil || length <= 0 {
		return fmt.Errorf("%.64q is not a length of time above zero, such as 30d or 12h", text)
	}
	*a = age(length)
	return nil
}
