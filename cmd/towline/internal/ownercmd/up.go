//go:build linux

package ownercmd

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/state/config"
	"github.com/towline-dev/towline/internal/state/guest"
	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

// startSettled is when the garbage of the start is given back. An idle daemon would keep it for minutes.
const startSettled = 3 * time.Second

func upCommand() *cobra.Command {
	return withUpOptions(&cobra.Command{
		Use:   "up [DIR]",
		Short: "Share a folder with an agent, and print the pairing for it",
		Long: `Share DIR (by default the current folder) as /workspace, until Ctrl-C.
The same folder and --name resume the same session and pairing.`,
		Example: `  towline up
  towline up --write web --write docs
  towline up ~/code/app --commit review --rule none:/data --allow-registries
  towline up --url https://PROJECT.supabase.co --key sb_publishable_...`,
	}, func(cmd *cobra.Command, dir string, o *upOptions, settings config.Settings) error {
		err := up(cmd, dir, o, settings)
		if errors.Is(err, context.Canceled) && cmd.Context().Err() != nil {
			return nil
		}
		return err
	})
}

var errPairingAsArgument = errors.New("a pairing does not go on the command line, " +
	"where other users and the shell's history can read it; give --pair alone, and paste the pairing when asked")

// upFunc runs a command on a folder, with the options of `up` and their sources.
type upFunc func(cmd *cobra.Command, dir string, o *upOptions, settings config.Settings) error

// withUpOptions gives cmd the folder and the options that `up` takes.
func withUpOptions(cmd *cobra.Command, run upFunc) *cobra.Command {
	var o upOptions
	var settings config.Settings
	o.addFlags(cmd.Flags())
	dir := cmd.Flags().StringP("dir", "C", ".", "the `folder`, if DIR is not given")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			if safetext.WithoutPairings(arg) != arg && !isDirectory(arg) {
				return errPairingAsArgument
			}
		}
		return cobra.MaximumNArgs(1)(cmd, args)
	}
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		settings, err = o.load(cmd)
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return run(cmd, folderArgument(args, *dir), &o, settings)
	}
	return cmd
}

func up(cmd *cobra.Command, dir string, o *upOptions, settings config.Settings) (err error) {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	// A reader that leaves, as head does, must not kill the daemon in mid-commit.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	s, err := session.Locate("", dir, o.name)
	if err != nil {
		return err
	}
	live, err := openOptions(s, o, settings)
	if err != nil {
		return err
	}
	daemonConfig, warnings, err := live.start()
	if err != nil {
		return err
	}
	var given *pairing.Pairing
	if o.link.pair {
		p, err := readPairing(ctx, cmd.InOrStdin(), cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		given = &p
	}

	printer := newPrinter(cmd.OutOrStdout(), o.json)
	defer printer.close()
	// The port is taken before any sandbox runs, which on the host's network could take it first.
	page, err := o.page.listen(s)
	if err != nil {
		return err
	}
	if page != nil {
		defer page.Close()
	}
	notifier := newNotifier(s.Folder, func() string { return live.current().options.notify }, printer.warn)
	var notifying sync.WaitGroup
	notifying.Go(func() { notifier.run(ctx) })
	defer notifying.Wait()
	defer stop()
	guests := new(guest.Server)
	daemonConfig.OnEvent = func(event daemon.Event) {
		if page != nil {
			page.Record(event)
		}
		printer.add(event)
		notifier.add(event)
		if event.Kind == daemon.EventRevoked {
			guests.Revoke()
		}
		if event.Kind == daemon.EventUnpaired {
			stop()
		}
	}
	taken, err := takeOver(ctx, s)
	if err != nil {
		return err
	}
	if taken {
		warnings = append(warnings, "this takes over the session that --local had started; "+
			"its agents go on here, with these settings and new shells")
	}
	for _, warning := range append(warnings, movedWarnings(s)...) {
		daemonConfig.OnEvent(warningEvent(warning))
	}
	d, err := daemon.Start(ctx, daemonConfig)
	if err != nil {
		return err
	}
	var conn *connection
	defer func() {
		// The relay goes last, so that the results of interrupted requests get out.
		err = errors.Join(err, d.Close())
		if conn != nil {
			conn.close()
		}
	}()

	if err := live.forgetOverridden(); err != nil {
		return err
	}
	if err := guests.Listen(s, Offer(d)); err != nil {
		return err
	}
	defer guests.Close()
	if page != nil {
		page.Serve(d)
		defer page.Close() // before the daemon that it calls
	}

	conn, err = o.link.choose(s, given)
	if err != nil {
		return err
	}
	link, err := o.link.daemonLink(conn.pairing)
	if err != nil {
		return err
	}
	if err := d.Listen(ctx, link); err != nil {
		return err
	}
	if err := s.SaveLink(conn.saved); err != nil {
		return err
	}
	if conn.changed {
		printer.warn("the pairing is not the one from this session's last start; give the agent the new one")
	}
	first := ready{daemon: d, config: daemonConfig, connection: conn, noSecrets: o.page.noSecrets}
	if page != nil {
		if err := savePageRecord(s, page); err != nil {
			return err
		}
		first.console = page.Link()
		first.hideConsole = o.page.noSecrets || writesInside(cmd.OutOrStdout(), s.Folder)
	}
	printer.start(first)
	tidying := time.AfterFunc(startSettled, debug.FreeOSMemory)
	defer tidying.Stop()
	if in, ok := cmd.InOrStdin().(*os.File); ok && isTerminal(in) && isTerminal(cmd.ErrOrStderr()) {
		prompter := prompter{
			daemon: d, in: int(in.Fd()), out: cmd.ErrOrStderr(), screen: printer.screen(), notify: notifier.how,
		}
		prompter.run(ctx, printer.approvals)
	}
	<-ctx.Done()
	return nil
}
