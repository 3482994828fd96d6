//go:build linux

package ownercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/git"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
)

func explainCommand() *cobra.Command {
	var o upOptions
	var settings config.Settings
	var t target
	cmd := &cobra.Command{
		Use:   "explain PATH...",
		Short: "Say what the agent may do with a path, and which rule decides",
		Long: `Say what the agent may do with each path, under the rules that the session last started with.
With --preset, --rule, --write or --config it tries those instead.`,
		Args: cobra.MinimumNArgs(1),
		// The config file is up's, so it is read against up's options.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			settings, err = o.load(cmd)
			t.name, t.json = o.name, o.json
			return err
		},
		RunE: func(cmd *cobra.Command, given []string) error {
			s, err := t.session()
			if err != nil && !errors.Is(err, session.ErrNeverShared) {
				return err
			}
			paths, err := t.paths(s, given)
			if err != nil {
				return err
			}
			for i, path := range paths {
				if strings.HasSuffix(given[i], "/") || isDirectory(filepath.Join(s.Folder, path)) {
					paths[i] += "/"
				}
			}
			explanations, err := explain(cmd, s, &o, settings, paths)
			if err != nil {
				return err
			}
			for i, e := range explanations {
				if t.json {
					err = printJSON(cmd.OutOrStdout(), struct {
						Path string `json:"path"`
						rules.Explanation
					}{paths[i], e})
				} else {
					line := fmt.Sprintf("%s: %s, %s", paths[i], e.Level, e.Reason)
					_, err = fmt.Fprintln(cmd.OutOrStdout(), safetext.Line(line))
				}
			}
			return err
		},
	}
	o.addFlags(cmd.Flags())
	cmd.Flags().StringVarP(&t.dir, "dir", "C", ".", "act as if started in this `folder`")
	hideAllBut(cmd.Flags(), "preset", "rule", "write", "config", "name", "json", "dir")
	return cmd
}

func explain(
	cmd *cobra.Command, s session.Session, o *upOptions, settings config.Settings, paths []string,
) ([]rules.Explanation, error) {
	policy, err := s.Policy()
	trying := o.given["preset"] || o.given["rule"] || o.given["write"] || o.given["config"]
	if !trying && !errors.Is(err, fs.ErrNotExist) {
		req := owner.Request{Verb: owner.Explain}
		req.Selection.Paths = paths
		reply, err := owner.Do(cmd.Context(), s, req)
		if err != nil {
			return nil, err
		}
		set, err := policy.RuleSet()
		if err != nil {
			return nil, err
		}
		return mentionHolds(reply.Explanations, set, s.Folder, paths), nil
	}
	extra, err := settings.Rules()
	if err != nil {
		return nil, err
	}
	set, err := rules.New(o.preset, extra...)
	if err != nil {
		return nil, err
	}
	writable, _, err := writablePaths(s.Folder, settings)
	if err != nil {
		return nil, err
	}
	set = set.WritableOnly(writable...)
	return mentionHolds(owner.ExplainPaths(set, paths), set, s.Folder, paths), nil
}

// mentionHolds adds which of the writable files would wait for the owner.
func mentionHolds(explanations []rules.Explanation, set *rules.Set, folder string, paths []string) []rules.Explanation {
	holds := git.Holds{Before: os.DirFS(folder), After: os.DirFS(folder), Folder: folder}
	for i, e := range explanations {
		if !set.Holds() || e.Level != rules.Write || strings.HasSuffix(paths[i], "/") {
			continue
		}
		if reason := holds.WouldHold(paths[i]); reason != "" {
			explanations[i].Reason += "; a change is held for `towline apply`, since " + reason
		}
	}
	return explanations
}
