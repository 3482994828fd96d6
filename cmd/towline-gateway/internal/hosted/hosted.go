// Package hosted runs the sandboxes that the gateway hosts itself. Each is an
// ordinary daemon in this process, with its folder and state in one directory.
// It needs Linux; elsewhere [New] says so.
package hosted

import (
	"context"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/pathglob"
	"github.com/towline-dev/towline/protocol"
)

// FilesPerSandbox is the share of the process's open files that a sandbox gets. An idle one holds two
// fewer, and the rest serve those that are at work.
const FilesPerSandbox = 20

// Limits on the rules of one sandbox. A rule is compiled once for each alternative
// of its braces, so maxRuleBytes counts them all.
const (
	maxRules     = 1000
	maxRuleText  = 8 << 10
	maxRuleBytes = 256 << 10
)

// Config is the operator's settings for every sandbox. The fields are those of
// the runtime package's Config, except Disk and Log.
type Config struct {
	Runtime, Image, Network string
	AllowHosts, Mounts, Env []string
	Hide                    []string
	Memory                  int64
	CPUs                    float64
	Pids                    int
	// Disk bounds the bytes of a sandbox's workspace, home and /tmp together.
	Disk int64
	// Log hears the daemons' warnings, which have no owner to go to.
	Log zerolog.Logger
}

// Policy is all that a user chooses about a sandbox.
type Policy struct {
	Preset string   `json:"preset,omitzero"`
	Rules  []string `json:"rules,omitzero"`
}

// Validate reports why no new sandbox may start under the policy.
func (p Policy) Validate() error {
	if err := p.checkSize(); err != nil {
		return err
	}
	_, err := p.parse()
	return err
}

func (p Policy) checkSize() error {
	if len(p.Rules) > maxRules {
		return protocol.Errorf(protocol.TooLarge, "there are %d rules and the limit is %d", len(p.Rules), maxRules)
	}
	if len(p.Preset) > protocol.MaxName {
		return protocol.Errorf(protocol.BadRequest, "there is no preset %.64q", p.Preset)
	}
	total := 0
	for i, text := range p.Rules {
		if len(text) > maxRuleText {
			return protocol.Errorf(protocol.BadRequest, "rule %d is longer than %d bytes", i+1, maxRuleText)
		}
		alternatives, _ := pathglob.Expand(text) // parse reports a bad pattern
		for _, alternative := range alternatives {
			total += len(alternative)
		}
		if total > maxRuleBytes {
			return protocol.Errorf(protocol.TooLarge,
				"the rules have more than %d bytes once their braces are expanded, which is the limit", maxRuleBytes)
		}
	}
	return nil
}

func (p Policy) parse() (parsed []rules.Rule, err error) {
	for i, text := range p.Rules {
		rule, err := rules.Parse(text, "the session's rules")
		if err != nil {
			return nil, protocol.Errorf(protocol.BadRequest, "rule %d: %.500v", i+1, err)
		}
		parsed = append(parsed, rule)
	}
	if _, err := rules.New(p.Preset, parsed...); err != nil {
		return nil, protocol.Errorf(protocol.BadRequest, "%.500v", err)
	}
	return parsed, nil
}

// Host manages sandboxes, each named by its directory.
type Host interface {
	// Create makes a sandbox's directory, with the files of a tar or tar.gz
	// archive as its workspace unless that is nil, and counts them.
	Create(dir string, archive io.Reader) (files int, err error)
	// Import is Create for an archive from Export.
	Import(dir string, archive io.Reader) (Policy, error)
	// Inherit gives a sandbox that has never run the request journal and the audit log
	// of the stopped one that it replaces, so that no request runs again.
	Inherit(dir, old string) error
	// Export writes a sandbox's policy, workspace and home. The box is nil unless it runs.
	Export(ctx context.Context, dir string, policy Policy, box Box, w io.Writer) error
	// Snapshot writes all of a sandbox as of one moment, with its daemon's journal and history.
	// The box is nil unless it runs, and then it is frozen meanwhile.
	Snapshot(dir string, box Box, w io.Writer) error
	// Restore makes a sandbox's directory from a Snapshot. It trusts the daemon's state
	// in there, so a snapshot must never come from a tenant.
	Restore(dir string, snapshot io.Reader) error
	// Changed reports whether a Snapshot might differ from one that began at that time.
	Changed(dir string, since time.Time) bool
	// Start starts the daemon. If lazy, no process starts before the first command.
	Start(ctx context.Context, dir string, policy Policy, lazy bool) (Box, error)
	// Fits returns [protocol.TooLarge] if the sandbox is over the disk limit.
	Fits(dir string) error
	// Trim deletes, from a sandbox that is not running, what takes room and is out of
	// the file operations' reach: /tmp, ~/.cache and the changes that were set aside.
	Trim(ctx context.Context, dir string, policy Policy) error
	// Remove deletes a sandbox that is not running.
	Remove(dir string) error
}

// Box is a running daemon.
type Box interface {
	Client() *agentlink.Client
	// Handler is what Client sends its requests to.
	Handler() agentlink.Handler
	// Err returns why the daemon can serve no more, or nil.
	Err() error
	// Close ends its processes and keeps its files. A second call waits for the first.
	Close() error
}
