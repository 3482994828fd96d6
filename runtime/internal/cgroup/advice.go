//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

var (
	errNotMounted = errors.New("not mounted")
	errReadOnly   = errors.New("read-only")
)

const (
	userScope = "systemd-run --user --scope -p Delegate=yes towline up ..."
	rootScope = "systemd-run --scope -p Delegate=yes towline up ..."

	fixContainer = "In a container, leave this option out and limit the container itself, " +
		"as with docker run --memory, --cpus and --pids-limit"
	fixVersion1 = "systemd gives users no groups on cgroup v1. Boot with systemd.unified_cgroup_hierarchy=1, " +
		"and start Towline as `" + userScope + "`"
	// Before version 252, systemd gives a user's services the memory and pids controllers only.
	fixUserManager = `systemd keeps a controller from your user, as it does cpu before version 252.
Have it give all three:

  sudo mkdir -p /etc/systemd/system/user@.service.d
  printf '[Service]\nDelegate=cpu memory pids\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf
  sudo systemctl daemon-reload

Then restart the machine, and start Towline as ` + "`" + userScope + "`"
	offerDocker = ", or use --runtime docker"
)

// UnavailableError says that the host grants no cgroup for a limit, and how to get one.
type UnavailableError struct {
	Options []string // the limits that were asked for, such as "--memory"
	Cause   error
	Fix     string
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("no cgroup can enforce %s: %v. %s", strings.Join(e.Options, " and "), e.Cause, e.Fix)
}

func (e *UnavailableError) Unwrap() error { return e.Cause }

// host holds what decides which advice will work.
type host struct {
	root     bool
	version1 bool
	// userControllers are what systemd gives this user's services, or nil if that is unknown.
	userControllers []string
}

func thisHost() host {
	own, _ := locate("self") // if that fails, it is the cause that gets reported
	memory, mounted := own["memory"]
	manager := fmt.Sprintf("/sys/fs/cgroup/user.slice/user-%d.slice/user@%[1]d.service", os.Geteuid())
	return host{
		root:            os.Geteuid() == 0,
		version1:        mounted && !memory.unified,
		userControllers: words(manager, "cgroup.controllers"),
	}
}

var optionOf = map[string]string{"cpu": "--cpus", "memory": "--memory", "pids": "--pids"}

func explain(cause error, limits Limits, h host) *UnavailableError {
	failure := &UnavailableError{Cause: cause}
	withheld := false
	for _, controller := range limits.controllers() {
		failure.Options = append(failure.Options, optionOf[controller])
		if h.userControllers != nil && !slices.Contains(h.userControllers, controller) {
			withheld = true
		}
	}
	switch {
	case errors.Is(cause, errReadOnly), errors.Is(cause, errNotMounted):
		failure.Fix = fixContainer
	case h.root:
		failure.Fix = "Start Towline as `" + rootScope + "`" + offerDocker
	case h.version1:
		failure.Fix = fixVersion1 + offerDocker
	case withheld:
		failure.Fix = fixUserManager + offerDocker
	default:
		failure.Fix = "Start Towline as `" + userScope + "`" + offerDocker
	}
	return failure
}
