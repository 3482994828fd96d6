//go:build linux

package ownercmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/cmd/towline/internal/console"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/session"
)

const (
	pageFile    = "console.json"
	pageVersion = 1
)

// pageRecord lets the console keep its port, and `status` print its link.
type pageRecord struct {
	Version int    `json:"version"`
	Address string `json:"address"`
	// Link is good only while the process with this PID runs the session.
	Link string `json:"link"`
	PID  int    `json:"pid"`
}

func loadPageRecord(s session.Session) (record pageRecord, err error) {
	err = statefile.Load(s.Path(pageFile), pageVersion, &record)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return record, err
}

// savePageRecord does not sync: that would slow every start, and losing the record
// costs only the port.
func savePageRecord(s session.Session, page *console.Console) error {
	data, _ := json.Marshal(pageRecord{pageVersion, page.Address(), page.Link(), os.Getpid()})
	return os.WriteFile(s.Path(pageFile), data, 0o600)
}

// pageOptions are the options of `up` for how the owner watches.
type pageOptions struct {
	address   pageAddress
	noSecrets bool
}

func (o *pageOptions) addFlags(flags *pflag.FlagSet) {
	o.address = "on"
	flags.Var(&o.address, "console", "your page: on, off, or a port or loopback `address` for it")
	flags.BoolVar(&o.noSecrets, "no-secrets", false,
		"print neither the pairing nor the console's link; towline status --show does")
}

// listen returns nil if the console is off.
func (o *pageOptions) listen(s session.Session) (*console.Console, error) {
	switch o.address {
	case "off":
		return nil, nil
	case "on":
		last, _ := loadPageRecord(s)
		if page, err := console.Listen(last.Address); err == nil {
			return page, nil
		}
		return console.Listen("") // another program has taken the port
	}
	page, err := console.Listen(string(o.address))
	if err != nil {
		return nil, fmt.Errorf("the console cannot start: %w; give --console another port, or on for any", err)
	}
	return page, nil
}

// pageAddress is "on", "off" or a loopback address.
type pageAddress string

func (a *pageAddress) String() string { return string(*a) }
func (a *pageAddress) Type() string   { return "address" }

func (a *pageAddress) Set(text string) (err error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "on", "true":
		text = "on"
	case "off", "false":
		text = "off"
	default:
		text, err = console.ParseAddress(text)
	}
	*a = pageAddress(text)
	return err
}

// writesInside reports whether out is a file in the folder, as nohup.out may be.
// The agent could read the console's link there, and approve its own requests.
func writesInside(out any, folder string) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
	return subpath.Within(path, folder)
}
