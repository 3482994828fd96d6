//go:build linux

package ownercmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

// describeEvent returns an event as one line, or "" if another says it all.
func describeEvent(e daemon.Event, colours palette) string {
	const subjectWidth = 160
	subject := safetext.Short(e.Subject, subjectWidth)
	request := fmt.Sprintf("#%-3d %-11s %s", e.Request, safetext.Short(e.Op, 40), subject)
	message := safetext.Line(e.Message)
	switch e.Kind {
	case daemon.EventRequest:
		if e.Paused {
			return colours.paint(yellow, "‖ ") + request + "  " + colours.paint(faint, "paused until towline resume")
		}
		// Only a command runs long enough to need a line before its result.
		if ops.Of(e.Op).Lasts {
			return colours.paint(cyan, "▸ ") + request
		}
	case daemon.EventResult:
		mark, outcome := colours.paint(green, "✓ "), []string{took(e.Seconds)}
		if e.WaitedSeconds >= 0.1 {
			outcome = append(outcome, "waited "+took(e.WaitedSeconds)+" for you")
		}
		if e.ExitCode != nil && *e.ExitCode != 0 {
			mark, outcome = colours.paint(yellow, "! "), append(outcome, fmt.Sprint("exit ", *e.ExitCode))
		}
		if e.Error != "" {
			mark, outcome = colours.paint(red, "✗ "), append(outcome, string(e.Error))
		}
		outcome = append(outcome, describeEffects(e.Effects)...)
		switch e.Error {
		case "", protocol.BadRequest, protocol.Internal, protocol.Unavailable: // any other code says enough
			outcome = append(outcome, safetext.Short(e.Message, 400))
		}
		return mark + request + "  " + colours.paint(faint, joined(outcome))
	case daemon.EventChanges:
		return "• " + e.Op + ": " + joined(append(describeEffects(e.Effects), message))
	case daemon.EventRefused:
		return colours.paint(red, "✗ ") + "the rules kept a command from " + subject
	case daemon.EventWarning:
		return colours.paint(bold+";"+yellow, "warning: ") + colours.paint(yellow, message)
	case daemon.EventOnline:
		return colours.paint(green, "● ") + "online"
	case daemon.EventOffline:
		return colours.paint(yellow, "○ ") + "offline, and trying again: " + message
	case daemon.EventDirect:
		return colours.paint(green, "● ") + "calls take the direct path to " + subject
	case daemon.EventDirectEnded:
		return "• the direct path to " + subject + " ended"
	case daemon.EventDirectFailed:
		return "• no direct path to " + cmp.Or(subject, "the agent's server") + ": " + message
	case daemon.EventApproval:
		what := cmp.Or(e.Op, "host")
		return colours.paint(yellow, "? ") + fmt.Sprintf("approval %d waits for you: %s %s", e.Approval, what, subject)
	case daemon.EventDecision:
		return fmt.Sprintf("• approval %d: %s", e.Approval, message)
	case daemon.EventKilled:
		return "• you killed " + subject
	case daemon.EventLeft:
		return "• left running: " + joined([]string{message, "by " + cmp.Or(subject, "a command")})
	case daemon.EventRestarting, daemon.EventEnded:
		return describeEnd(e, cmp.Or(subject, message), colours)
	case daemon.EventSettings:
		return "• settings: " + message
	case daemon.EventSecret:
		return "• secret " + message + " went to " + safetext.Line(e.Op) + " " + subject
	case daemon.EventStarted, daemon.EventStopped:
		return "• towline " + string(e.Kind)
	case daemon.EventRevoked:
		return "• the pairing was revoked; towline status --show pairing prints the new one"
	case daemon.EventUnpaired:
		return "• the agent's server ended the pairing, so sharing stops"
	default:
		return "• " + joined([]string{string(e.Kind), subject, message})
	}
	return ""
}

// describeEnd describes the end of a background process or a job, or of one of its runs.
func describeEnd(e daemon.Event, what string, colours palette) string {
	switch {
	case e.Error == protocol.Canceled:
		return "• stopped in the background: " + what
	case e.Error != "":
		return colours.paint(red, "✗ ") + string(e.Error) + " in the background: " + what
	case e.ExitCode == nil || *e.ExitCode == 0:
		return "• ended in the background: " + what
	}
	outcome := fmt.Sprint("exit ", *e.ExitCode)
	if e.Kind == daemon.EventRestarting {
		outcome += ", restarting"
	}
	return colours.paint(yellow, "! ") + "failed in the background: " + what + "  " + colours.paint(faint, outcome)
}

func describeEffects(e protocol.Effects) (parts []string) {
	e.Changes = strings.ReplaceAll(e.Changes, "_", " ")
	switch {
	case e.ChangedCount > 3:
		parts = append(parts, e.Changes+" "+count(e.ChangedCount, "path"))
	case e.ChangedCount > 0:
		parts = append(parts, e.Changes+" "+some(e.Changed, 3))
	}
	if len(e.Held) > 0 {
		parts = append(parts, "held for towline apply: "+some(e.Held, 3))
	}
	if len(e.Conflicts) > 0 {
		parts = append(parts, "you changed "+some(e.Conflicts, 3)+" too; see towline diff --conflicts")
	}
	return parts
}

func joined(parts []string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func took(seconds float64) string {
	if seconds == 0 {
		return "" // it never began, or a crash has hidden its time
	}
	if seconds < 1 {
		return fmt.Sprintf("%.1f ms", seconds*1000)
	}
	return fmt.Sprintf("%.1f s", seconds)
}
