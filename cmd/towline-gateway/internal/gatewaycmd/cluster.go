package gatewaycmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/s3blobs"
)

// clusterOptions make the gateway one replica of several.
type clusterOptions struct {
	fleet.Cluster
	blobs, s3Endpoint string
}

func (c *clusterOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&c.Database, "database", "",
		"be a replica, with the records in the Postgres at this `URL`; prefer TOWLINE_DATABASE")
	flags.StringVar(&c.blobs, "blobs", "", "keep a cluster's archives and snapshots under `s3://BUCKET/PREFIX`")
	flags.StringVar(&c.s3Endpoint, "s3-endpoint", "", "the S3 server's `URL` (default: AWS_ENDPOINT_URL, or Amazon's)")
	flags.StringVar(&c.Keys.Current, "cluster-key", "",
		"the `key` that encrypts the database's secrets and signs hops; prefer TOWLINE_CLUSTER_KEY")
	flags.StringVar(&c.Keys.Spare, "spare-cluster-key", "",
		"a `key` that is also accepted, while the cluster's changes; prefer TOWLINE_SPARE_CLUSTER_KEY")
	flags.StringVar(&c.Advertise, "advertise", "",
		"the `URL` at which the other replicas reach this one (default: that of --listen)")
	flags.DurationVar(&c.Lease, "lease", 30*time.Second, "how long a silent replica keeps its sessions")
	flags.DurationVar(&c.VolumeWait, "volume-wait", time.Minute,
		"how much longer its sandboxes wait for it, before they resume from their snapshots")
	flags.DurationVar(&c.SnapshotInterval, "snapshot-interval", time.Minute,
		"how often a sandbox that changes is stored, and so what a lost volume costs")
}

func (c *clusterOptions) check() error {
	switch {
	case c.Database == "" && c.blobs == "":
		return nil
	case c.Database == "" || c.blobs == "":
		return errors.New("--database and --blobs go together: replicas share both records and files")
	case len(c.Keys.Current) < shortSecret:
		return fmt.Errorf("--database needs a TOWLINE_CLUSTER_KEY of at least %d characters, the same on every "+
			"replica; make one with `openssl rand -hex 32`", shortSecret)
	case c.Keys.Spare != "" && len(c.Keys.Spare) < shortSecret:
		return fmt.Errorf("TOWLINE_SPARE_CLUSTER_KEY must have at least %d characters too", shortSecret)
	case c.Lease < time.Second || c.SnapshotInterval < time.Second:
		return errors.New("--lease and --snapshot-interval must be at least 1s")
	case c.VolumeWait < 0:
		return errors.New("--volume-wait cannot be negative")
	}
	return nil
}

// open returns nil for a gateway on its own. Listening is the URL of its listener.
func (c *clusterOptions) open(ctx context.Context, listening string) (*fleet.Cluster, error) {
	if c.Database == "" {
		return nil, nil
	}
	cluster := c.Cluster
	own, err := url.Parse(cmp.Or(c.Advertise, listening))
	switch {
	case err != nil || (own.Scheme != "http" && own.Scheme != "https") || own.Hostname() == "" || len(own.Path) > 1:
		return nil, fmt.Errorf("--advertise %q must look like http://HOST:PORT", c.Advertise)
	case net.ParseIP(own.Hostname()).IsUnspecified():
		return nil, errors.New("a replica that listens on every address needs --advertise http://HOST:PORT, " +
			"at which the others reach this one alone")
	}
	cluster.Advertise = own.Scheme + "://" + own.Host
	cluster.Blobs, err = s3blobs.Open(ctx, c.blobs, c.s3Endpoint)
	return &cluster, err
}
