package agentcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/disk/textfile"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/internal/wire/supaauth"
)

// No option takes the pairing itself, since other users can read a command line.
const pairingVariable = "TOWLINE_PAIRING"

var errNoPairing = errors.New("there is no pairing; " +
	"put the one that `towline up` prints in " + pairingVariable + ", or in a file named by --pairing-file")

// target holds the options that say which daemon to use, and how to reach it.
type target struct {
	pairingFile, tokenCommand, caFile, plan string
	rate                                    uint
	plain, wait                             bool
	direct                                  directOptions
	// forOwner means that without a pairing the command joins the session of the current folder.
	forOwner bool
	// lasting means that with --local the command starts the session again if it ends.
	lasting bool
	// serves means that the command starts at once, whether or not its paired daemon is online.
	serves bool

	local struct {
		folder, name, preset, commit string
		rules, write                 []string
	}
}

func (t *target) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&t.pairingFile, "pairing-file", "", "`file` that holds the pairing, in place of "+pairingVariable)
	flags.BoolVar(&t.wait, "wait", false, "wait for a daemon that is not online yet")
	flags.BoolVar(&t.plain, "plain", false, "speak unencrypted JSON, to a daemon started with --plain")
	flags.StringVar(&t.tokenCommand, "token-command", "", "`command` that prints an access token for a private channel")
	flags.StringVar(&t.caFile, "ca-file", "", "PEM `file` of further certificate authorities")
	flags.StringVar(&t.plan, "plan", "",
		"the Supabase `plan` to stay within: free, pro, team or none (default: what the server announces, else free)")
	flags.UintVar(&t.rate, "rate", 0, "the `messages` a second that the project allows, in place of the plan's")
	t.direct.addFlags(flags)
}

func (t *target) addLocalFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&t.local.folder, "local", "",
		"use a guarded sandbox on this `folder` with no pairing: the one that runs, or a new one (Linux)")
	flags.StringVar(&t.local.name, "name", "", "with no pairing, the `name` of the session, where a folder has several")
	flags.StringVar(&t.local.preset, "preset", "", "with --local, the `rules` to start from (default develop)")
	flags.StringVar(&t.local.commit, "commit", "",
		"with --local, the `mode`: auto, or review to have changes wait for towline apply (default: as last time)")
	flags.StringArrayVar(&t.local.rules, "rule", nil, "with --local, a further rule as `LEVEL:GLOB` (repeats)")
	flags.StringArrayVar(&t.local.write, "write", nil, "with --local, let only this `path` change (repeats)")
	addNetworkFlags(cmd)
}

// use calls do with a client that is online, unless the command serves, and closes it afterwards.
func (t *target) use(cmd *cobra.Command, do func(context.Context, *agentlink.Client) error) error {
	// Dying of a closed pipe, as under head(1), would leave the remote command running.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	unpaired := t.local.folder != "" || t.forOwner && t.pairingFile == "" && os.Getenv(pairingVariable) == ""
	for _, name := range []string{"direct-listen", "direct-url"} {
		if (unpaired || t.plain) && typed(cmd, name) {
			return fmt.Errorf("--%s needs a sealed pairing; there is no direct path with --plain, --local "+
				"or no pairing", name)
		}
	}
	if t.local.folder != "" {
		return t.useLocal(cmd, do)
	}
	// Ignoring these would let someone believe in rules that are not there.
	for _, name := range append([]string{"preset", "rule", "write", "commit"}, networkOptions...) {
		if typed(cmd, name) {
			return fmt.Errorf("--%s needs --local; the rules of a paired folder are its owner's to set", name)
		}
	}
	if unpaired {
		return t.useCurrentFolder(cmd, do)
	}
	pairing, options, err := t.settings(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	hub, stop, err := t.direct.newHub(options)
	if err != nil {
		return err
	}
	defer stop()
	if t.serves {
		return useAtOnce(cmd.Context(), hub, pairing, do)
	}
	client, err := hub.Connect(cmd.Context(), pairing)
	if err != nil {
		return err
	}
	return do(cmd.Context(), client)
}

// typed reports whether an option was given for this command, rather than in a variable that others read too.
func typed(cmd *cobra.Command, name string) bool {
	variable := "TOWLINE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	return cmd.Flags().Changed(name) && os.Getenv(variable) == ""
}

// useAtOnce calls do without waiting for the daemon, and ends it if the pairing proves to be of no use.
func useAtOnce(
	ctx context.Context, hub *agentlink.Hub, pairing string, do func(context.Context, *agentlink.Client) error,
) error {
	client, err := hub.Open(pairing)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var refusal error
	var seeking sync.WaitGroup
	seeking.Go(func() {
		err := client.WaitOnline(ctx)
		if err != nil && ctx.Err() == nil {
			refusal = err
			stop()
		}
	})
	err = do(ctx, client)
	stop()
	seeking.Wait()
	return cmp.Or(refusal, err)
}

var plans = map[string]agentlink.Plan{
	"": agentlink.FreePlan, "free": agentlink.FreePlan,
	"pro": agentlink.ProPlan, "team": agentlink.TeamPlan, "none": {},
}

// settings returns the pairing, and how to connect with it.
func (t *target) settings(log io.Writer) (string, []agentlink.Option, error) {
	pairing, err := secretFrom(t.pairingFile, pairingVariable)
	if err != nil {
		return "", nil, fmt.Errorf("--pairing-file: %w", err)
	}
	if pairing == "" {
		return "", nil, errNoPairing
	}
	roots, err := realtime.LoadCAs(t.caFile)
	if err != nil {
		return "", nil, err
	}
	options := []agentlink.Option{agentlink.WithRootCAs(roots), agentlink.WithStateFunc(t.outageReporter(log))}
	if t.plan != "" || t.rate != 0 {
		plan, known := plans[strings.ToLower(t.plan)]
		if !known {
			return "", nil, fmt.Errorf("there is no plan %q; --plan takes free, pro, team or none", t.plan)
		}
		if t.rate != 0 {
			plan.MessagesPerSecond = int(t.rate)
		}
		options = append(options, agentlink.WithPlan(plan))
	}
	if t.tokenCommand != "" {
		options = append(options, agentlink.WithToken(supaauth.Command(t.tokenCommand)))
	}
	if t.plain {
		options = append(options, agentlink.WithPlain())
	}
	if t.wait {
		options = append(options, agentlink.WithWait())
	}
	return pairing, options, nil
}

// outageReporter says why nothing is happening while calls wait for the daemon.
func (t *target) outageReporter(log io.Writer) func(agentlink.State, error) {
	// Before the first contact, a failure that is not waited out is Connect's to report.
	waits, waiting := t.wait || t.serves, false
	return func(state agentlink.State, why error) {
		switch {
		case state == agentlink.Offline && waits && !waiting:
			note(log, "waiting: %v", why)
			waiting = true
		case state == agentlink.Online:
			if waiting {
				note(log, "the daemon is online")
			}
			waits, waiting = true, false
		}
	}
}

// secretFrom returns the text of file or, if none is named, of the variable.
func secretFrom(file, variable string) (string, error) {
	const largest = 64 << 10
	if file == "" {
		return strings.TrimSpace(os.Getenv(variable)), nil
	}
	var content []byte
	f, err := os.Open(file)
	if err == nil {
		defer f.Close()
		content, err = io.ReadAll(io.LimitReader(f, largest+1))
	}
	// The name is left out, since it may be the secret itself, given by mistake.
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("cannot read the file: %w", failure.Err)
	}
	text, _, ok := textfile.Decode(content)
	text = strings.TrimSpace(text)
	if !ok || text == "" || len(content) > largest {
		return "", errors.New("the file should hold one line of text, of up to 64 KiB")
	}
	return text, nil
}

// seconds is a duration that can also be given as a plain number of seconds.
type seconds time.Duration

func (s *seconds) Type() string { return "duration" }

func (s *seconds) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration > noTimeout {
		return errors.New("give up to a week, as seconds or such as 90s or 5m")
	}
	*s = seconds(duration)
	return nil
}
