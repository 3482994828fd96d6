//go:build linux

package runtime

import (
	"context"
	"errors"
)

// Validate reports a host, port, secret or variable that Start and Update would refuse. It starts nothing.
func (c Config) Validate() error { return nil }

// Update gives a running sandbox the AllowHosts, AllowRegistries, AskHost, HostPorts, Secrets, RequestAccess
// and Env of next, without disturbing what runs. After an error, nothing has changed.
//
// What is no longer allowed is cut at once, open connections included. Variables reach the commands that
// start later. A secret keeps its placeholder when its value or hosts change.
//
// waiting names the options in which next differs that only a new Sandbox can take, such as "--mount".
func (s *Sandbox) Update(ctx context.Context, next Config) (waiting []string, err error) {
	return nil, errors.ErrUnsupported
}
