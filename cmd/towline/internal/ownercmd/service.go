//go:build linux

package ownercmd

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/disk/subpath"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/secrets"
	"github.com/towline-dev/towline/internal/state/session"
)

func serviceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "service", Short: "Keep a folder shared, as a systemd user service", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(installCommand(), uninstallCommand())
	return cmd
}

func installCommand() *cobra.Command {
	return withUpOptions(&cobra.Command{
		Use:     "install [DIR]",
		Short:   "Write a unit that runs towline up with these options",
		Example: "  towline service install ~/code/app --commit review --pair",
	}, func(cmd *cobra.Command, dir string, o *upOptions, settings config.Settings) error {
		s, err := session.Locate("", dir, o.name)
		if err != nil {
			return err
		}
		fromShell, err := checkForService(s, o, settings)
		if err != nil {
			return err
		}
		variables, err := collectVariables(os.Environ(), fromShell)
		if err != nil {
			return err
		}
		path, err := install(cmd, s, o, settings, variables)
		if err != nil {
			return err
		}
		unit := filepath.Base(path)
		if o.json {
			return printJSON(cmd.OutOrStdout(), map[string]string{"unit": unit, "path": path})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s\n", path)
		if len(variables) > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "It keeps the present values of %s. Install it again when they change.\n",
				strings.Join(variables.names(), ", "))
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), `To start it now and at each login:

  systemctl --user daemon-reload
  systemctl --user enable %s
  systemctl --user restart %[1]s

Then, in the folder, "towline status --show pairing" prints the pairing, and "--show console" your page's link.
"loginctl enable-linger" keeps it running while you are logged out.
`, unit)
		return err
	})
}

// checkForService checks the options, and returns those of --env, with the values that the secrets file gives.
func checkForService(s session.Session, started *upOptions, settings config.Settings) ([]string, error) {
	o, err := started.with(settings)
	if err != nil {
		return nil, err
	}
	values, err := secrets.Read(o.secretsFile)
	if err != nil {
		return nil, err
	}
	noShell := func(string) (string, bool) { return "", false }
	c, _, err := o.daemonConfig(s, settings, values, noShell)
	if errors.Is(err, secrets.ErrNoValue) {
		return nil, errors.New("a service takes the value of each --secret from --secrets-file, since Towline " +
			"stores no secret; put them all in a dotenv file, and name it")
	}
	return c.Sandbox.Env, err
}

func folderArgument(args []string, otherwise string) string {
	if len(args) > 0 {
		return args[0]
	}
	return otherwise
}

// install returns the path of the unit that it wrote.
func install(
	cmd *cobra.Command, s session.Session, o *upOptions, settings config.Settings, variables serviceVariables,
) (string, error) {
	path, err := unitPath(s.Folder, s.Name)
	if err != nil {
		return "", err
	}
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	variablesFile, err := variablesPath(path)
	if err != nil {
		return "", err
	}
	for _, file := range []string{program, path, variablesFile} {
		resolved, _ := beneath.Resolve(file)
		if subpath.Within(resolved, s.Folder) {
			return "", fmt.Errorf("%s is inside the shared folder, where the agent could change "+
				"what the service runs; move it out, or share another folder", file)
		}
	}
	args, err := serviceArguments(s.Folder, settings)
	if err != nil {
		return "", err
	}
	text, err := unitText(program, args, variablesFile)
	if err != nil {
		return "", err
	}
	if o.link.pair {
		if err := rememberPairing(cmd, s); err != nil {
			return "", err
		}
	}
	if err := variables.save(variablesFile); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// rememberPairing does the work of --pair now, since a service has nobody to ask.
func rememberPairing(cmd *cobra.Command, s session.Session) error {
	lock, err := s.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	p, err := readPairing(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	return s.SaveLink(session.Link{Pairing: p.Encode(), Given: true})
}

// serviceArguments repeats what came from options and variables. The service reads
// the config file itself, at each start.
func serviceArguments(folder string, settings config.Settings) ([]string, error) {
	here, err := os.Getwd()
	args := []string{"up", folder, "--no-secrets"}
	for _, s := range settings {
		if s.FromFile() || slices.Contains([]string{"dir", "pair", "json", "no-secrets"}, s.Name) {
			continue
		}
		args = append(args, "--"+s.Name+"="+absolute(s.Name, s.Value, here))
	}
	return args, err
}

func unitText(program string, args []string, variablesFile string) (string, error) {
	if strings.ContainsFunc(program, func(r rune) bool { return r < ' ' || strings.ContainsRune("\"'\\\x7f", r) }) {
		return "", fmt.Errorf("systemd cannot run %q, for the quote, backslash or control character in its path; "+
			"move it", program)
	}
	// systemd takes this path as a pattern, and has no way to quote it.
	if strings.ContainsFunc(variablesFile, func(r rune) bool { return r < ' ' || strings.ContainsRune(`*?[\`, r) }) {
		return "", fmt.Errorf("systemd cannot read %q, for a special character in its path; set XDG_STATE_HOME",
			variablesFile)
	}
	var environment strings.Builder
	// PATH decides which toolchains the sandbox has.
	for _, name := range []string{"PATH", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "SUPABASE_URL", "SUPABASE_KEY"} {
		if value := os.Getenv(name); value != "" {
			fmt.Fprintf(&environment, "Environment=%s\n", unitQuote(name+"="+value))
		}
	}
	command := unitQuote(":" + program) // the colon keeps systemd from expanding $
	for _, arg := range args {
		command += " " + unitQuote(arg)
	}
	return fmt.Sprintf(`# Written by "towline service install", which overwrites changes.
[Unit]
Description=Towline, sharing a folder with an agent
# A start that keeps failing is given up, so that systemctl shows it as failed.
StartLimitIntervalSec=600
StartLimitBurst=30

[Service]
ExecStart=%s
%sEnvironmentFile=%s
Restart=on-failure
RestartSec=5
# The daemon ends its sandbox in order, and makes cgroups for its limits.
KillMode=mixed
Delegate=yes

[Install]
WantedBy=default.target
`, command, &environment, strings.ReplaceAll(variablesFile, "%", "%%")), nil
}

// unitQuote makes text one word of a unit file, with no specifiers in it.
func unitQuote(text string) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		switch {
		case b == '%':
			out.WriteString("%%")
		case b < ' ' || b > '~' || b == '"' || b == '\\':
			fmt.Fprintf(&out, `\x%02x`, b)
		default:
			out.WriteByte(b)
		}
	}
	return `"` + out.String() + `"`
}

func unitPath(folder, name string) (string, error) {
	settings, err := statefile.SettingsDir()
	label := regexp.MustCompile(`[^A-Za-z0-9]+`).ReplaceAllString(filepath.Base(folder), "_")
	sum := sha256.Sum256([]byte(folder + "\x00" + cmp.Or(name, session.DefaultName)))
	unit := fmt.Sprintf("towline-%.40s-%x.service", label, sum[:4])
	return filepath.Join(filepath.Dir(settings), "systemd", "user", unit), err
}

func uninstallCommand() *cobra.Command {
	var t target
	return t.addFlags(&cobra.Command{
		Use:               "uninstall [DIR]",
		Short:             "Remove a folder's unit; its session and history stay",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			folder, err := beneath.Resolve(folderArgument(args, t.dir)) // it may be gone by now
			if err != nil {
				return err
			}
			path, err := unitPath(folder, t.name)
			if err != nil {
				return err
			}
			err = os.Remove(path)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s has no service; give the DIR and --name that it was installed with", folder)
			}
			if err != nil {
				return err
			}
			if err := removeVariables(path); err != nil {
				return err
			}
			unit := filepath.Base(path)
			os.Remove(filepath.Join(filepath.Dir(path), "default.target.wants", unit)) // there if it was enabled
			if t.json {
				return printJSON(cmd.OutOrStdout(), map[string]string{"unit": unit, "path": path})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), `Removed %s
If it is running, it goes on sharing until you stop it:

  systemctl --user stop %s
  systemctl --user daemon-reload
`, path, unit)
			return err
		},
	})
}
