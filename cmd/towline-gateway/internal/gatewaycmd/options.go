package gatewaycmd

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/gateway"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/internal/state/config"
)

// shortSecret is the length below which a key or a secret could be guessed.
const shortSecret = 32

type options struct {
	gateway         gateway.Config
	host            hosted.Config
	listen, metrics string
	tlsCert, tlsKey string
	directListen    string
	settingsFile    string
	json            bool
	cluster         clusterOptions
	drainTimeout    time.Duration
}

func (o *options) register(flags *pflag.FlagSet) {
	g, f, h := &o.gateway, &o.gateway.Fleet, &o.host
	o.metrics, f.Preset, h.Runtime, h.Network = "auto", rules.DefaultPreset, hosted.DefaultRuntime, "none"
	h.Disk, g.MaxUpload, g.MaxBuffered = 10<<30, 10<<30, gateway.DefaultMaxBuffered
	flags.SortFlags = false

	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "the `address` to listen on; port 0 is any free one")
	flags.StringVar(&o.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `file`")
	flags.StringVar(&o.tlsKey, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.StringVar(&f.DirectURL, "direct-url", "",
		"the `URL` at which attached daemons can dial this replica, so that calls take one hop and no quota")
	flags.StringVar(&o.directListen, "direct-listen", "", "a further `address`, which serves only those daemons")
	flags.StringVar(&f.Dir, "state-dir", "",
		"the `directory` for sessions and codebases (default $XDG_STATE_HOME/towline/gateway)")
	flags.StringVar(&o.settingsFile, "config", "", "read options from this TOML `file`")
	flags.BoolVar(&o.json, "json", false, `print {"event":"ready","url":…}, and log as JSON`)

	flags.StringVar(&g.AdminKey, "admin-key", "",
		"the `key` that issues tokens; prefer TOWLINE_ADMIN_KEY, since ps shows options")
	flags.StringVar(&g.Secret, "jwt-secret", "",
		"the `secret` that signs tokens; prefer JWT_SECRET (default: a random one, kept with the state)")
	flags.DurationVar(&g.TokenLife, "token-life", 24*time.Hour, "the longest that a token lasts")
	flags.StringArrayVar(&g.AllowRealtime, "allow-realtime", nil,
		"let users attach pairings of the Realtime server at this `URL`; admins may attach any (repeats)")
	flags.Var(config.Choice(&o.metrics, "auto", "open", "admin"), "metrics",
		"who may read /metrics; auto is open on loopback, and admin elsewhere")

	flags.Var(config.Choice(&h.Runtime, "bwrap", "docker", "none"), "runtime",
		"what hosts sandboxes; none only attaches daemons")
	flags.StringVar(&h.Image, "image", "", "the Docker `image`, which implies --runtime docker; also SANDBOX_IMAGE")
	flags.Var(config.Choice(&f.Preset, rules.Presets()...), "preset", "the rules of a sandbox that names none")
	flags.Var(config.Size(&h.Memory), "memory", "the memory of each sandbox (default: no limit)")
	flags.Float64Var(&h.CPUs, "cpus", 0, "the `cores` of each sandbox (default: no limit)")
	flags.IntVar(&h.Pids, "pids", 0, "the processes and threads of each sandbox (default: no limit)")
	flags.Var(config.Size(&h.Disk), "disk", "the workspace, home and /tmp of each sandbox")
	flags.Var(config.Choice(&h.Network, "none", "host"), "net", "the sandboxes' network")
	flags.StringArrayVar(&h.AllowHosts, "allow-host", nil,
		"let sandboxes reach this `host` through the proxy (repeats)")
	flags.StringArrayVar(&h.Mounts, "mount", nil, "show every sandbox `SOURCE[:TARGET][:ro|rw]` (repeats)")
	flags.StringArrayVar(&h.Env, "env", nil, "set `NAME=value` in every sandbox (repeats)")

	flags.IntVar(&f.PoolMin, "pool-min-size", 2, "the sandboxes to keep warm; also POOL_MIN_SIZE")
	flags.IntVar(&f.PoolMax, "pool-max-size", 16, "what the pool may grow to while it runs dry; also POOL_MAX_SIZE")
	flags.IntVar(&f.MaxSandboxes, "max-sandboxes", 1000,
		"the hosted sandboxes that may run at once, the warm ones included")
	flags.DurationVar(&f.IdleTimeout, "idle-timeout", 30*time.Minute,
		"stop the processes of a session that is unused for this long; 0 is never")
	flags.DurationVar(&f.IdleRetention, "idle-retention", 24*time.Hour,
		"destroy a session, unless it is paused, that stays idle for this long; 0 is never")

	flags.IntVar(&f.MaxSessions, "max-sessions", 100, "the sessions of one user")
	flags.IntVar(&f.MaxCodebases, "max-codebases", 20, "the codebases of one user")
	flags.IntVar(&f.MaxSnapshots, "max-snapshots", 20, "the snapshots that one user has taken and keeps")
	flags.IntVar(&g.Rate, "rate-limit", 1000, "the requests a second of one user")
	flags.IntVar(&g.MaxRequests, "max-requests", 256, "the requests that one user has in flight")
	flags.Var(config.Size(&g.MaxUpload), "max-upload", "the largest body: a file, a codebase or an archive")
	flags.Var(config.Size(&g.MaxBuffered), "max-buffered",
		"the messages that are in memory at once, of which one user may have a quarter")

	flags.DurationVar(&o.drainTimeout, "drain-timeout", 5*time.Second,
		"how long the requests in flight get to finish at a shutdown")
	o.cluster.register(flags)
	flags.StringVar(&g.Redis, "redis", "", "count --rate-limit across replicas in the Redis at this `URL`")
}

// shortNames are the variables that count when the TOWLINE_ one is not set.
var shortNames = map[string]string{
	"TOWLINE_JWT_SECRET": "JWT_SECRET", "TOWLINE_IMAGE": "SANDBOX_IMAGE",
	"TOWLINE_POOL_MIN_SIZE": "POOL_MIN_SIZE", "TOWLINE_POOL_MAX_SIZE": "POOL_MAX_SIZE",
}

func lookupEnv(name string) (string, bool) {
	value := cmp.Or(os.Getenv(name), os.Getenv(shortNames[name]))
	return value, value != ""
}

// complete adds the environment and the settings file, and checks the whole.
func (o *options) complete(flags *pflag.FlagSet) error {
	given, err := config.Apply(flags, lookupEnv)
	if err != nil {
		return err
	}
	g, f, h := &o.gateway, &o.gateway.Fleet, &o.host
	if h.Image != "" && given.Source("runtime") == "" {
		h.Runtime = "docker"
	}
	// Of the pool's two bounds, a default gives way to the one that was set.
	if given.Source("pool-min-size") == "" {
		f.PoolMin = min(f.PoolMin, f.PoolMax)
	} else if given.Source("pool-max-size") == "" {
		f.PoolMax = max(f.PoolMin, f.PoolMax)
	}
	switch {
	case f.PoolMin < 0 || f.PoolMin > f.PoolMax:
		return errors.New("--pool-min-size (POOL_MIN_SIZE) must be from 0 to --pool-max-size (POOL_MAX_SIZE)")
	case f.IdleTimeout < 0 || f.IdleRetention < 0:
		return errors.New("--idle-timeout and --idle-retention cannot be negative")
	case g.MaxBuffered < gateway.MinBuffered:
		return fmt.Errorf("--max-buffered must be at least %dM", gateway.MinBuffered>>20)
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	}
	for name, value := range map[string]int64{
		"max-sandboxes": int64(f.MaxSandboxes), "max-sessions": int64(f.MaxSessions),
		"max-codebases": int64(f.MaxCodebases), "max-snapshots": int64(f.MaxSnapshots),
		"rate-limit": int64(g.Rate), "max-requests": int64(g.MaxRequests),
		"max-upload": g.MaxUpload, "disk": h.Disk,
		"token-life": int64(g.TokenLife.Seconds()),
	} {
		if value <= 0 {
			return fmt.Errorf("--%s must be above zero (it came from %s)", name, given.Source(name))
		}
	}
	for _, allowed := range g.AllowRealtime {
		parsed, err := url.Parse(allowed)
		if err != nil || parsed.Host == "" {
			return fmt.Errorf("--allow-realtime %q is no URL; give it as the owners give `towline up --url`", allowed)
		}
	}
	if err := o.cluster.check(); err != nil {
		return err
	}
	f.Dir, err = stateDir(f.Dir)
	if err != nil {
		return err
	}
	// Any of these may lie in a directory that sandboxes see, such as /opt.
	for _, path := range []string{f.Dir, o.settingsFile, o.tlsKey} {
		if path != "" {
			h.Hide = append(h.Hide, path)
		}
	}
	return nil
}

func stateDir(given string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	root, err := statefile.Dir()
	if err != nil {
		return "", fmt.Errorf("give --state-dir, or %w", err)
	}
	return filepath.Join(root, "gateway"), nil
}

// cautions returns what the operator should know. Beyond loopback, a secret that
// could be guessed is an error.
func (o *options) cautions(loopback bool) (warnings []string, err error) {
	secrets := map[string]string{"TOWLINE_ADMIN_KEY": o.gateway.AdminKey, "JWT_SECRET": o.gateway.Secret}
	for name, secret := range secrets {
		if secret == "" || len(secret) >= shortSecret {
			continue
		}
		problem := fmt.Sprintf("%s has fewer than %d characters, so it could be guessed; "+
			"make one with `openssl rand -hex 32`", name, shortSecret)
		if !loopback {
			return nil, errors.New(problem)
		}
		warnings = append(warnings, problem)
	}
	if o.gateway.AdminKey == "" {
		warnings = append(warnings, gateway.NoAdminKey)
	}
	if h := o.host; h.Runtime == "none" {
		warnings = append(warnings,
			"this gateway only attaches daemons: hosting sandboxes needs Linux and --runtime bwrap or docker")
	} else if h.Network == "host" {
		warnings = append(warnings, "with --net host every tenant reaches this machine's ports, and each other's")
	} else if !loopback && (h.Memory == 0 || h.Pids == 0) {
		warnings = append(warnings, "without --memory and --pids one tenant can exhaust this machine")
	}
	if !loopback && o.tlsCert == "" {
		warnings = append(warnings,
			"tokens travel in the clear unless a proxy in front adds TLS; or give --tls-cert and --tls-key")
	}
	return warnings, nil
}
