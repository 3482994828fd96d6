//go:build linux

package ownercmd

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/state/controls"
	"github.com/towline-dev/towline/internal/state/settings"
	"github.com/towline-dev/towline/internal/text/safetext"
)

// StillPaused is what the owner is told of a pause that has outlasted a restart.
const StillPaused = "this session is paused, as you left it; requests wait until `towline resume`"

// ready is the banner that `up` prints once an agent can connect.
type ready struct {
	daemon     *daemon.Daemon
	config     daemon.Config
	connection *connection
	// console is the link to the owner's page.
	console string
	// noSecrets leaves out the pairing, and hideConsole that link.
	noSecrets, hideConsole bool
}

func (r ready) printJSON(out io.Writer) {
	p := r.connection.pairing
	encoded := p.Encode()
	if r.noSecrets {
		encoded = ""
	}
	if r.hideConsole {
		r.console = ""
	}
	_ = printJSON(out, struct { // nobody is reading if this fails
		Event   string `json:"event"`
		Pairing string `json:"pairing"`
		Session string `json:"session"`
		URL     string `json:"url"`
		Key     string `json:"key"`
		Console string `json:"console"`
		Folder  string `json:"folder"`
		Paused  bool   `json:"paused,omitzero"`
		Label   string `json:"label,omitzero"`
	}{"ready", encoded, p.Session, p.URL, p.Key, r.console, r.config.Folder, r.daemon.Status().Paused, p.Label})
}

func printRow(out io.Writer, name, text string) {
	if text != "" {
		fmt.Fprintf(out, "  %s %s\n", paletteFor(out).paint(faint, fmt.Sprintf("%-9s", name)), text)
	}
}

func (r ready) printText(out io.Writer) {
	colours, status, p := paletteFor(out), r.daemon.Status(), r.connection.pairing
	row := func(name, text string) { printRow(out, name, text) }
	fmt.Fprintf(out, "Sharing %s as /workspace\n\n", colours.paint(bold, safetext.Line(status.Folder)))
	row("Rules", r.describeRules(status.Preset))
	if len(r.config.Write) > 0 {
		row("Writable", "only "+some(r.config.Write, 8))
	}
	hidden, reopened := describeHiding(status.Folder, r.daemon.Workspace().Rules())
	row("Hidden", hidden)
	for _, line := range reopened {
		row("Reopened", colours.paint(bold+";"+yellow, line))
	}
	row("Git", r.describeGit(status.Folder))
	if status.Paused {
		row("Paused", colours.paint(bold+";"+yellow, StillPaused))
	}
	if status.CommitMode == string(daemon.CommitReview) {
		row("Changes", "wait for you: towline review, then towline apply")
	} else {
		row("Changes", "land as they are made; towline undo takes them back")
	}
	if waiting, _ := r.daemon.Workspace().Owner().Changes(); len(waiting) > 0 {
		row("Waiting", count(len(waiting), "change")+" from before; see towline review")
	}
	row("Sandbox", status.Runtime+", "+r.describeNetwork(status))
	var secrets []string
	for _, secret := range r.config.Sandbox.Secrets {
		secrets = append(secrets, secret.String())
	}
	row("Secrets", some(secrets, 5))
	row("Mounts", some(r.config.Sandbox.Mounts, 5))
	var asked []string
	for _, kind := range r.config.Approve {
		asked = append(asked, string(kind))
	}
	row("Approvals", strings.Join(asked, ", "))
	row("Set", describeSet(controls.Of(r.daemon).Settings()))
	row("Link", r.describeLink())
	row("Agent", describeLabel(p.Label))
	if r.hideConsole {
		r.console = "towline status --show console prints its link"
	}
	row("Console", r.console)

	switch {
	case r.connection.saved.Given:
		fmt.Fprint(out, "\nPaired with the agent's server. towline revoke cuts it off.\n")
	case r.noSecrets:
		fmt.Fprint(out, "\ntowline status --show pairing prints the pairing for the agent.\n")
	case p.Plain:
		fmt.Fprint(out, "\nBroadcast requests as event \"request\", and listen for \"result\":\n\n")
		fmt.Fprintf(out, "  url      %s\n  key      %s\n  channel  %s\n\n", p.URL, p.Key, p.Topic())
		fmt.Fprint(out, "Or from a terminal:\n")
	default:
		fmt.Fprint(out, "\nGive this pairing to the agent, and to nobody else. To try it from another terminal:\n")
	}
	if !r.connection.saved.Given && !r.noSecrets {
		fmt.Fprintf(out, "\n  export TOWLINE_PAIRING=%s\n  towline exec -- ls\n", p.Encode())
	}
	fmt.Fprint(out, "\n", colours.paint(faint, "Requests appear below. Ctrl-C stops sharing."), "\n")
}

// describeSet names what the session remembers, which the command line does not show.
func describeSet(options []settings.Option) string {
	var names []string
	for _, option := range options {
		remembered := func(v settings.Value) bool {
			return v.Unset || v.Source == settings.BySet || strings.HasPrefix(v.Source, "granted")
		}
		if slices.ContainsFunc(option.Values, remembered) {
			names = append(names, "--"+option.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return strings.Join(names, ", ") + " as you set or granted before; see towline status"
}

func (r ready) describeRules(preset string) string {
	var extra []string
	for _, rule := range r.config.Rules {
		extra = append(extra, rule.String())
	}
	if len(extra) == 0 {
		return "preset " + preset
	}
	return "preset " + preset + ", then " + some(extra, 8)
}

// describeGit says nothing of a repository that lies in the folder.
func (r ready) describeGit(folder string) string {
	if dir := r.daemon.GitDir(); dir != "" {
		return safetext.Line(dir) + " is shared too, under the same rules, holds and undo"
	}
	outside := git.FindOutside(folder)
	if outside.GitDir == "" || r.daemon.Workspace().Rules().Level(git.DirName, true) == rules.None {
		return ""
	}
	return safetext.Line("off, since " + outside.GitDir + " is outside the folder; " + outside.Advice)
}

func (r ready) describeNetwork(status daemon.Status) (text string) {
	switch {
	case status.Network == "host":
		return "with this machine's whole network"
	case len(status.AllowedHosts) > 0:
		text = "network only to " + some(status.AllowedHosts, 8)
	case status.Network == "proxy":
		text = "network only to hosts that you approve"
	default:
		text = "no network"
	}
	for _, port := range r.config.Sandbox.HostPorts {
		text += fmt.Sprintf(", your port %d", port)
	}
	return text
}

func (r ready) describeLink() string {
	p, text := r.connection.pairing, "encrypted end to end"
	if p.Plain {
		text = "plain JSON, not encrypted"
	}
	if p.Private {
		text += ", on a private channel"
	}
	if r.connection.relay != nil {
		return text + ", through a relay that only this machine can reach (--url names another)"
	}
	return text + ", through " + safetext.Line(p.URL)
}
