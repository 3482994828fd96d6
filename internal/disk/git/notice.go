//go:build linux

package git

import (
	"fmt"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/towline-dev/towline/internal/lazy"
)

// Notice tells of a way in which git in the sandbox differs from the owner's.
type Notice struct {
	// Agent is for the result of a command that the difference matters to. Owner, if set, is for the
	// owner at once. Names in both are quoted, so they are safe to print.
	Agent, Owner string
	// Repeats says that the agent should hear it each time, since it explains a failure.
	Repeats bool

	command, output func() *regexp.Regexp
}

// Concerns reports whether the notice matters to a command, given what it printed and the paths that it changed.
func (n Notice) Concerns(command string, output []byte) bool {
	return n.command != nil && n.command().MatchString(command) || n.output != nil && n.output().Match(output)
}

const commitCommands = "commit|tag|merge|rebase|cherry-pick|revert|am|pull"

var (
	makesCommits = lazy.Regexp(`\b(` + commitCommands + `)\b`)
	madeCommit   = lazy.Regexp(`(?m)^\[.+ [0-9a-f]{7,}\] |/COMMIT_EDITMSG$`)
	noRepository = lazy.Regexp(`(?i)not (in )?a git repository`)
	lacksObjects = lazy.Regexp(`alternate object path|objects/info/alternates`)
	refusedLogin = lazy.Regexp(`could not read Username|Authentication failed|returned error: 40[13]|` +
		`Could not read from remote repository`)
)

// gitCommand matches a script that runs one of git's commands, given as alternatives.
func gitCommand(commands string) func() *regexp.Regexp {
	const options = `(\s+(-[cC]\s+("[^"]*"|'[^']*'|\S)+|-\S+))*`
	return lazy.Regexp(`\bgit` + options + `\s+(` + commands + `)($|[^\w-])`)
}

func signingNotice(aliases []string) Notice {
	commands := commitCommands
	for _, alias := range aliases {
		commands += "|" + regexp.QuoteMeta(alias)
	}
	return Notice{
		Agent: "The owner signs their commits or tags, but their key stays outside the sandbox, " +
			"so those made here are unsigned.",
		Owner: "Your git signs commits or tags, but your key stays out of the sandbox, so the agent's are unsigned. " +
			"To sign its commits afterwards, run: git rebase --force-rebase --gpg-sign BASE",
		command: gitCommand(commands), output: madeCommit,
	}
}

func secretNotice(s setting) Notice {
	n := Notice{Agent: fmt.Sprintf(
		"The owner's git setting %q is left out of the sandbox, since it may hold a credential.", s.name())}
	section := regexp.QuoteMeta(s.section)
	switch s.section {
	case "credential", "http", "url":
		n.Agent = "The owner's git credentials stay outside the sandbox. Ask them to fetch or push what needs a login."
		n.output = refusedLogin
	case "alias":
		n.command = gitCommand(regexp.QuoteMeta(s.key))
	case "filter", "diff", "merge":
		n.command = gitCommand("add|checkout|switch|diff|" + commitCommands)
	default:
		n.command = gitCommand(section + `|config\s.*(?i:` + section + `\.(\S+\.)?` + regexp.QuoteMeta(s.key) + `)`)
	}
	return n
}

func programNotice(s setting, program, commands string) Notice {
	return Notice{
		Agent: fmt.Sprintf("The owner's git setting %q is left out, since the sandbox lacks %q. "+
			"They can show it with --mount.", s.name(), program),
		command: gitCommand(commands),
	}
}

func filterNotices(s setting) (notices []Notice) {
	if holdsSecret(s.subsection) || holdsSecret(s.value) {
		return nil
	}
	for _, need := range commandNeeds(s.value) {
		name := regexp.QuoteMeta(strings.ToValidUTF8(strings.TrimPrefix(need, "~"), ""))
		notices = append(notices, Notice{
			Agent: fmt.Sprintf("Git's filter %q needs %q, which the sandbox lacks, so git cannot store or check out "+
				"its files rightly. Leave those files alone, or ask the owner to show it with --mount.",
				s.subsection, need),
			Repeats: true,
			output:  lazy.Regexp(name + `.*(not found|No such file)`),
		})
	}
	return notices
}

func fileNotice(s setting, name string) Notice {
	text := fmt.Sprintf("Git in the sandbox goes without %q, from the setting %q, "+
		"since it may hold a credential or is too large to copy.", name, s.name())
	return Notice{Agent: text, Owner: text, command: pathKeys[s.name()]}
}

func borrowedNotice(what, store string) Notice {
	problem := fmt.Sprintf("The repository keeps %s in %q, outside the folder, so git in the sandbox lacks them.",
		what, store)
	option := fmt.Sprintf("%q", "--mount "+shellescape.Quote(store))
	return Notice{
		Agent:   fmt.Sprintf("%s Ask the owner to add %s to towline up.", problem, option),
		Owner:   fmt.Sprintf("%s To let the agent read all that is there, add %s.", problem, option),
		command: gitCommand(`\w+`), output: lacksObjects,
	}
}

func subdirectoryNotice(top, dir string) Notice {
	command := shellescape.QuoteCommand([]string{"towline", "up", top, "--write", dir})
	return Notice{
		Agent: fmt.Sprintf("The folder is a subdirectory of a git repository, whose git directory is not shared. "+
			"For git to work, ask the owner to run %q.", command),
		Repeats: true, output: noRepository,
	}
}
