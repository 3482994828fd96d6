//go:build linux

package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// engines are the user's own servers, on which the cluster suite runs.
type engines struct{ database, blobs, s3Endpoint string }

// pair is two replicas, as one user sees them. Near holds the sandbox, and far passes its requests on.
type pair struct {
	b         *bench
	near, far *api
	sandbox   string
}

const clusterPool = 2

func (b *bench) cluster() error {
	if b.engines.database == "" || b.engines.blobs == "" {
		b.say("  left out: it needs a Postgres in --database, and an S3 bucket in --blobs")
		return nil
	}
	p, err := b.startPair()
	if err != nil {
		return err
	}
	p.sandbox, err = p.near.acquire()
	if err != nil {
		return err
	}
	for _, step := range []func() error{p.countQueries, p.timeHop, p.timeAcquire, p.timeMix, p.timeMove} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// ownSchema returns a URL of the database whose tables are apart from any real cluster's, and go at the end.
func (b *bench) ownSchema(name string) (string, error) {
	address, err := url.Parse(b.engines.database)
	if err != nil || !strings.HasPrefix(address.Scheme, "postgres") {
		return "", errors.New("--database must look like postgres://USER:PASSWORD@HOST/NAME")
	}
	conn, err := pgx.Connect(b.ctx, b.engines.database)
	if err != nil {
		return "", err
	}
	b.atEnd(func() { conn.Close(context.Background()) })
	if _, err := conn.Exec(b.ctx, "CREATE SCHEMA "+name); err != nil {
		return "", err
	}
	b.atEnd(func() {
		if _, err := conn.Exec(context.Background(), "DROP SCHEMA "+name+" CASCADE"); err != nil {
			b.say("  the schema %s is left: %v", name, err)
		}
	})
	query := address.Query()
	query.Set("search_path", name)
	address.RawQuery = query.Encode()
	return address.String(), nil
}

func (b *bench) startPair() (*pair, error) {
	name := "towline_bench_" + strings.ToLower(rand.Text())
	database, err := b.ownSchema(name)
	if err != nil {
		return nil, err
	}
	blobs := strings.TrimSuffix(b.engines.blobs, "/") + "/" + name
	b.say("  its snapshots go under %s, which you can delete afterwards", blobs)
	env := []string{
		"TOWLINE_DATABASE=" + database, "TOWLINE_BLOBS=" + blobs, "TOWLINE_S3_ENDPOINT=" + b.engines.s3Endpoint,
		"TOWLINE_CLUSTER_KEY=" + rand.Text() + rand.Text(),
		// So that no renewal or snapshot is counted as a request's.
		"TOWLINE_LEASE=1h", "TOWLINE_SNAPSHOT_INTERVAL=1h",
	}
	p := &pair{b: b}
	p.near, err = b.startGateway(clusterPool, 4*clusterPool, env...)
	if err != nil {
		return nil, err
	}
	p.far, err = b.startGateway(0, 4*clusterPool, env...)
	return p, err
}

// onSandbox returns a step that sends a request to one of the session's routes.
func (p *pair) onSandbox(via *api, method, route string, fields ...string) func(int) error {
	return func(int) error {
		got, err := via.call(method, "sessions/"+p.sandbox+route, fields...)
		return errors.Join(err, same(got.Error, ""))
	}
}

func (p *pair) read(via *api) func(int) error {
	return p.onSandbox(via, "POST", "/call", "type", "fs.list", "path", ".")
}

func (p *pair) write(via *api) func(int) error {
	return func(round int) error {
		write := p.onSandbox(via, "POST", "/call", "type", "fs.write", "path", "file", "content", strconv.Itoa(round))
		return write(round)
	}
}

func (p *pair) list(int) error {
	_, err := p.far.call("GET", "sessions")
	return err
}

var queriesMetric = regexp.MustCompile(`(?m)^towline_database_queries_total (\S+)$`)

// queries returns how many statements the replicas have sent so far.
func (p *pair) queries() (total float64, err error) {
	for _, replica := range []*api{p.near, p.far} {
		res, err := replica.httpClient.Get(replica.server.URL + "/metrics")
		if err != nil {
			return 0, err
		}
		body, err := io.ReadAll(res.Body)
		res.Body.Close()
		found := queriesMetric.FindSubmatch(body)
		if err != nil || found == nil {
			return 0, errors.Join(err, fmt.Errorf("/metrics has no count of queries: %s", res.Status))
		}
		count, err := strconv.ParseFloat(string(found[1]), 64)
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}

// countQueries takes each request's least count, which leaves out new connections and cleaning up.
func (p *pair) countQueries() error {
	var acquired answer
	requests := []struct {
		name string
		do   func(int) error
	}{
		{"a read", p.read(p.near)}, {"a read with a hop", p.read(p.far)},
		{"a write or command", p.write(p.near)}, {"a write or command with a hop", p.write(p.far)},
		{"listing sessions", p.list},
		{"an acquire", func(int) (err error) {
			acquired, err = p.near.call("POST", "sandbox/acquire")
			return err
		}},
		{"a release", func(int) error {
			_, err := p.near.call("POST", "sandbox/release", "sandbox_id", acquired.SandboxID)
			return err
		}},
		{"a pause", p.onSandbox(p.near, "POST", "/pause")}, {"a resume", p.onSandbox(p.near, "POST", "/resume")},
	}
	least := make([]float64, len(requests))
	for round := range p.b.size(3, 1) {
		for i, request := range requests {
			before, err := p.queries()
			if err != nil {
				return err
			}
			if err := request.do(round); err != nil {
				return err
			}
			after, err := p.queries()
			if err != nil {
				return err
			}
			if round == 0 || after-before < least[i] {
				least[i] = after - before
			}
		}
	}
	for i, request := range requests {
		p.b.add(figure("Cluster: queries for "+request.name, least[i], ""))
	}
	return nil
}

func (p *pair) timeHop() error {
	measured, err := p.b.race(p.b.size(20, 1), p.b.size(1000, 2),
		contender{name: "Towline", do: p.read(p.far)}, contender{name: "no hop", do: p.read(p.near)})
	if err != nil {
		return err
	}
	p.b.add(ratioRow("Cluster: a read through another replica", measured[0], measured[1], 0),
		figure("Cluster: the extra hop", measured[0].P50-measured[1].P50, "ms"))
	return nil
}

func (p *pair) timeAcquire() error {
	measured, err := p.b.race(0, p.b.size(30, 1), p.near.acquirer(clusterPool))
	if err != nil {
		return err
	}
	p.b.add(timedRow("Cluster: warm acquire, and a first command", measured[0]).atMost(200))
	return nil
}

// timeMix sends reads, writes, commands and listings at once, to both replicas.
func (p *pair) timeMix() error {
	const atOnce = 8
	mix := []func(int) error{p.list}
	for _, via := range []*api{p.near, p.far} {
		echo := func(int) error { return via.echo(p.sandbox) }
		mix = append(mix, p.read(via), p.write(via), echo, p.onSandbox(via, "GET", ""))
	}
	measured, err := p.b.inParallel(p.b.size(3000, len(mix)), atOnce, func(i int) error { return mix[i%len(mix)](i) })
	if err != nil {
		return err
	}
	p.b.add(timedRow(fmt.Sprintf("Cluster: mixed requests, %d at once", atOnce), measured))
	if measured.P99 > 0 { // a quick run has too few samples for one
		p.b.add(figure("Cluster: their p99", measured.P99, "ms").atMost(100))
	}
	return nil
}

// timeMove passes a new sandbox back and forth. Its bytes are random, so that none are saved by compression.
func (p *pair) timeMove() error {
	holder, next := p.near, p.far
	var err error
	p.sandbox, err = holder.acquire()
	if err != nil {
		return err
	}
	run := func(command string) (string, error) {
		got, err := holder.call("POST", "execute", "sandbox_id", p.sandbox, "command", command)
		return got.Stdout, err
	}
	const checksum = "cat part* | wc -c; cat part* | sha256sum"
	want, err := run("head -c 10M /dev/urandom | split -b 100K - part; " + checksum)
	if err != nil || !strings.HasPrefix(want, "10485760\n") {
		return errors.Join(err, fmt.Errorf("the sandbox's files were not made: %q", want))
	}
	measured, err := p.b.race(0, p.b.size(20, 1), contender{
		name:   "Towline",
		before: func(round int) error { return p.onSandbox(holder, "POST", "/pause")(round) },
		do: func(round int) error {
			holder, next = next, holder
			err := p.onSandbox(holder, "POST", "/resume")(round)
			return errors.Join(err, holder.echo(p.sandbox))
		},
		after: func(int) error {
			got, err := run(checksum)
			return errors.Join(err, same(got, want))
		},
	})
	if err != nil {
		return err
	}
	p.b.add(timedRow("Cluster: resume of 10 MiB on another replica, and a first command", measured[0]).atMost(500))
	return nil
}
