// Package gatewaycmd is the towline-gateway command.
package gatewaycmd

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/gateway"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/internal/text/version"
)

const (
	// Each mount's server keeps threads blocked in the kernel, and Go ends a
	// program that has more than 10,000.
	baseThreads, threadsPerSandbox = 10_000, 64
)

// Main runs the gateway and returns the exit code. It must be the first thing
// that the program does.
func Main() int {
	hosted.Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends a shutdown that is stuck
	if err := command().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "towline-gateway:", safetext.Block(err.Error()))
		return 1
	}
	return 0
}

func command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "towline-gateway",
		Short: "Serve sandboxes over REST and gRPC",
		Long: `Serve sandboxes over REST and gRPC: ones that it hosts, and remote daemons by their pairing.

  export TOWLINE_ADMIN_KEY=$(openssl rand -hex 32)
  towline-gateway

Every long option also has a variable: --max-sandboxes is TOWLINE_MAX_SANDBOXES.`,
		Version: version.String(), Args: cobra.NoArgs, SilenceErrors: true, SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(cmd.Flags()); err != nil {
				return err
			}
			return o.serve(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	o.register(cmd.Flags())
	cmd.CompletionOptions.DisableDefaultCmd = true
	cmd.AddCommand(migrateCommand(), rekeyCommand())
	return cmd
}

func (o *options) serve(ctx context.Context, stdout, stderr io.Writer) error {
	if !o.json {
		stderr = zerolog.ConsoleWriter{Out: stderr, NoColor: true, TimeFormat: time.DateTime}
	}
	log := zerolog.New(stderr).With().Timestamp().Logger()
	listener, url, err := o.openListener()
	if err != nil {
		return err
	}
	defer listener.Close()
	forDaemons, err := o.listenDirect()
	if err != nil {
		return err
	}
	if forDaemons != nil {
		defer forDaemons.Close()
	}
	loopback := listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	warnings, err := o.cautions(loopback)
	if err != nil {
		return err
	}
	o.gateway.OpenMetrics = o.metrics == "open" || (o.metrics == "auto" && loopback)
	o.gateway.Fleet.Log, o.host.Log = log, log
	o.gateway.Fleet.Cluster, err = o.cluster.open(ctx, url)
	if err != nil {
		return err
	}
	if o.host.Runtime != "none" {
		if room := hosted.Room(); room < o.gateway.Fleet.MaxSandboxes {
			o.gateway.Fleet.MaxSandboxes = room
			warnings = append(warnings, fmt.Sprintf("the hard limit on open files leaves room for %d sandboxes; "+
				"for more, raise it to %d for each, as with LimitNOFILE", room, hosted.FilesPerSandbox))
		}
		debug.SetMaxThreads(baseThreads + threadsPerSandbox*min(o.gateway.Fleet.MaxSandboxes, 1<<20))
		o.gateway.Fleet.Host, err = hosted.New(o.host)
		if err != nil {
			return err
		}
	}
	handler, err := gateway.Open(ctx, o.gateway)
	if err != nil {
		return err
	}
	if forDaemons != nil {
		forDaemons.Serve(handler)
	}

	// There is no ReadTimeout, which would end long uploads. The handler times each body and answer.
	server := &http.Server{
		Handler: handler, Protocols: new(http.Protocols), ErrorLog: stdlog.New(log, "", 0),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
		// A stream's own deadline cannot end it while its whole connection is blocked.
		HTTP2: &http.HTTP2Config{WriteByteTimeout: time.Minute},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	err = o.announce(stdout, url)
	if err == nil {
		for _, warning := range warnings {
			log.Warn().Msg(warning)
		}
		select {
		case err = <-failed:
		case <-ctx.Done():
		}
	}
	// A replica serves on while its sessions leave, since the others send it their requests until then.
	leaving, cancel := context.WithTimeout(context.Background(), o.drainTimeout)
	defer cancel()
	err = errors.Join(err, handler.Drain(leaving))
	draining, cancel := context.WithTimeout(context.Background(), o.drainTimeout)
	defer cancel()
	if err := server.Shutdown(draining); err != nil {
		server.Close()
	}
	return errors.Join(err, handler.Close())
}

func (o *options) openListener() (_ net.Listener, url string, err error) {
	var certificate tls.Certificate
	if o.tlsCert != "" {
		certificate, err = tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return nil, "", fmt.Errorf("%w; name another address with --listen HOST:PORT", err)
	}
	if o.tlsCert == "" {
		return listener, "http://" + listener.Addr().String(), nil
	}
	secure := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
}

func (o *options) announce(stdout io.Writer, url string) error {
	if o.json {
		return json.NewEncoder(stdout).Encode(map[string]string{"event": "ready", "url": url})
	}
	_, err := fmt.Fprintf(stdout,
		"The gateway is at %s, with its state in %s. Ctrl-C stops it and keeps its sessions.\n",
		url, o.gateway.Fleet.Dir)
	return err
}
