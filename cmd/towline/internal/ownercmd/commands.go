//go:build linux

package ownercmd

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

// Init is [daemon.Init].
func Init() { daemon.Init() }

// Commands returns the owner's commands.
func Commands() []*cobra.Command {
	commands := []*cobra.Command{
		upCommand(), statusCommand(), setCommand(), unsetCommand(), reloadCommand(), logCommand(),
		tasksCommand(), reviewCommand(), diffCommand(),
		applyCommand(), discardCommand(), undoCommand(), redoCommand(), explainCommand(),
		approveCommand(), denyCommand(), pauseCommand(), resumeCommand(), revokeCommand(),
		lsCommand(), stopCommand(), gcCommand(), forgetCommand(), adoptCommand(),
		serviceCommand(), doctorCommand(),
	}
	for _, cmd := range commands {
		completeOptions(cmd)
	}
	return commands
}

// target is the options that pick a session.
type target struct {
	dir, name string
	json      bool
}

func (t *target) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVarP(&t.dir, "dir", "C", ".", "act as if started in this `folder`")
	cmd.Flags().StringVar(&t.name, "name", "", "the `session`, where the folder has several")
	cmd.Flags().BoolVar(&t.json, "json", false, "print JSON")
	return cmd
}

// session finds the shared folder as git finds a repository: here or above.
func (t *target) session() (session.Session, error) {
	s, err := session.Find(t.dir, t.name)
	return s, explainMove(s, err)
}

// paths makes the owner's paths relative to the shared folder. Those of the
// agent, under /workspace, are understood too.
func (t *target) paths(s session.Session, given []string) ([]string, error) {
	here, err := beneath.Resolve(t.dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, path := range given {
		full := filepath.Clean(path)
		if !filepath.IsAbs(full) {
			full = filepath.Join(here, full)
		}
		inside, ok := subpath.Relative(full, s.Folder)
		if !ok {
			// The last name stays as it is: a link is a file of its own here.
			parent, _ := beneath.Resolve(filepath.Dir(full))
			inside, ok = subpath.Relative(filepath.Join(parent, filepath.Base(full)), s.Folder)
		}
		if !ok {
			inside, ok = subpath.Relative(full, protocol.Workspace)
		}
		if !ok {
			return nil, fmt.Errorf("%s is outside the shared folder %s", path, s.Folder)
		}
		paths = append(paths, inside)
	}
	return paths, nil
}

// do sends req, narrowed to the given paths, to the target's session.
func (t *target) do(cmd *cobra.Command, req owner.Request, paths []string) (owner.Reply, error) {
	s, err := t.session()
	if err != nil {
		return owner.Reply{}, err
	}
	req.Selection.Paths, err = t.paths(s, paths)
	if err != nil {
		return owner.Reply{}, err
	}
	return owner.Do(cmd.Context(), s, req)
}

func printJSON(out io.Writer, value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	if err == nil {
		_, err = io.WriteString(out, escapeJSON(line.String()))
	}
	return err
}

// escapeJSON spells out what JSON leaves as it is though a terminal acts on it,
// such as C1 and bidirectional controls. The value stays the same.
func escapeJSON(line string) string {
	if !strings.ContainsFunc(line, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) {
		return line // as nearly every event of `up` is
	}
	var out strings.Builder
	for _, r := range line {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func isDirectory(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func revokeCommand() *cobra.Command {
	var t target
	return t.addFlags(&cobra.Command{
		Use:   "revoke",
		Short: "Cut off the agent, and print a new pairing",
		Long: "Replace the session's secret. The old pairing stops working at once, " +
			"what it had running is stopped, and what you had always allowed is forgotten.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reply, err := t.do(cmd, owner.Request{Verb: owner.Revoke}, nil)
			if err != nil {
				return err
			}
			if t.json {
				return printJSON(cmd.OutOrStdout(), map[string]string{"pairing": reply.Pairing})
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "The old pairing no longer works. The new one is:")
			_, err = fmt.Fprintln(cmd.OutOrStdout(), reply.Pairing)
			return err
		},
	})
}
