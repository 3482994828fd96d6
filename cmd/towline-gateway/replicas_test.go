//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/servers"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// engines are the servers that the tests of a cluster share.
type engines struct{ postgres, s3 *servers.Server }

// cluster has a database and a prefix of its own.
type cluster struct {
	t        *testing.T
	database string
	env      []string
	// postgres and s3 stand between the replicas and those servers.
	postgres, s3 *cable
}

// newCluster takes more variables for every replica. By default no lease ends, and no snapshot is due, within a test.
func (e engines) newCluster(t *testing.T, env ...string) *cluster {
	name := "t" + strings.ToLower(rand.Text())
	c := &cluster{t: t, database: e.postgres.URL}
	c.sql("CREATE DATABASE " + name)
	c.database = strings.Replace(e.postgres.URL, "/postgres?", "/"+name+"?", 1)
	c.postgres, c.s3 = newCable(t, c.database), newCable(t, e.s3.URL)
	c.env = append([]string{
		"TOWLINE_DATABASE=" + c.postgres.url, "TOWLINE_CLUSTER_KEY=" + rand.Text() + rand.Text(),
		"TOWLINE_BLOBS=s3://" + servers.Bucket + "/" + name, "TOWLINE_S3_ENDPOINT=" + c.s3.url,
		"AWS_ACCESS_KEY_ID=" + servers.AccessKey, "AWS_SECRET_ACCESS_KEY=" + servers.SecretKey, "AWS_REGION=us-east-1",
		"TOWLINE_LEASE=10m", "TOWLINE_VOLUME_WAIT=10m", "TOWLINE_SNAPSHOT_INTERVAL=10m",
		"POOL_MIN_SIZE=0", "POOL_MAX_SIZE=0",
	}, env...)
	return c
}

// sql returns the first value that a statement gives, as text.
func (c *cluster) sql(statement string, with ...any) string {
	c.t.Helper()
	ctx := localtest.Patient(c.t)
	conn, err := pgx.Connect(ctx, c.database)
	must(c.t, err)
	defer conn.Close(ctx)
	rows, err := conn.Query(ctx, statement, append([]any{pgx.QueryExecModeSimpleProtocol}, with...)...)
	must(c.t, err)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(c.t, err)
	return append(values, "")[0]
}

type replica struct {
	*server
	volume string
}

func (c *cluster) start(env ...string) replica { return c.startOn(c.t.TempDir(), env...) }

func (c *cluster) startOn(volume string, env ...string) replica {
	c.t.Helper()
	return replica{launch(c.t, volume, slices.Concat(c.env, env)...), volume}
}

// lose kills a replica for good, and skips the wait for its lease and its volume.
func (c *cluster) lose(r replica) {
	_ = r.stop(syscall.SIGKILL)
	c.sql(`UPDATE towline_replicas SET ended = true, expires = now() - '1 day'::interval WHERE url = $1`, r.url)
}

// isDead reports whether the process has ended, without waiting for it.
func (r replica) isDead() bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", r.process.Process.Pid))
	return err != nil || bytes.Contains(stat, []byte(") Z "))
}

// holder returns the URL of the replica that has a session, if one does.
func (c *cluster) holder(id string) string {
	return c.sql(`SELECT url FROM towline_records s JOIN towline_replicas r ON r.id = holder WHERE s.id = $1`, id)
}

// wantNoSandbox waits, since a gateway tries one out at its start.
func (r replica) wantNoSandbox() {
	r.t.Helper()
	testenv.Eventually(r.t, "no sandbox's files to be left", func() bool {
		entries, err := os.ReadDir(r.volume + "/sandboxes")
		return err == nil && len(entries) == 0
	})
}

// cable passes connections on to a server, unless it is cut.
type cable struct {
	url   string
	mu    sync.Mutex
	isCut bool
	open  []net.Conn
}

func newCable(t *testing.T, serverURL string) *cable {
	address, err := url.Parse(serverURL)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	c := &cable{url: strings.Replace(serverURL, address.Host, listener.Addr().String(), 1)}
	t.Cleanup(func() {
		listener.Close()
		c.cut(true)
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go c.carry(near, address.Host)
		}
	}()
	return c
}

func (c *cable) carry(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	c.mu.Lock()
	c.open = append(c.open, near)
	isCut := c.isCut
	c.mu.Unlock()
	if isCut {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}

func (c *cable) cut(isCut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = isCut
	for _, conn := range c.open {
		conn.Close()
	}
	c.open = nil
}

type object = map[string]any

// caller sends REST requests to one replica.
type caller struct {
	t          *testing.T
	url, token string
	key        string
}

func (r replica) as(token string) caller { return caller{t: r.t, url: r.url, token: token} }

func (c caller) keyed(key string) caller {
	c.key = key
	return c
}

// answer has status 0 if none came.
type answer struct {
	status int
	header http.Header
	body   []byte

	ID, State, Stdout, Error, Message, Notice string
	OK                                        bool
	RestoredFrom                              string `json:"restored_from"`
	Rollbacks                                 []string
}

// sendWithin takes a route under /api/v1 unless it starts with a slash, and a body of bytes or for JSON.
func (c caller) sendWithin(ctx context.Context, route string, body any) (a answer) {
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	data, raw := body.([]byte)
	if !raw && body != nil {
		data, _ = json.Marshal(body)
	}
	req, _ := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(data))
	req.Header.Set("Authorization", "Bearer "+c.token)
	if c.key != "" {
		req.Header.Set("Idempotency-Key", c.key)
	}
	res, err := http.DefaultClient.Do(req)
	if err == nil {
		defer res.Body.Close()
		a.body, err = io.ReadAll(res.Body)
	}
	if err != nil {
		return answer{body: []byte(err.Error())}
	}
	a.status, a.header = res.StatusCode, res.Header
	_ = json.Unmarshal(a.body, &a) // a file or a stream has no fields
	return a
}

func (c caller) send(route string, body any) answer {
	return c.sendWithin(localtest.Patient(c.t), route, body)
}

func (c caller) ok(route string, body any) answer {
	c.t.Helper()
	a := c.send(route, body)
	if a.status != http.StatusOK || a.Error != "" {
		c.t.Fatalf("%s %.200v: status %d, %.500s", route, body, a.status, a.body)
	}
	return a
}

func (c caller) refused(route string, body any, code string) answer {
	c.t.Helper()
	a := c.send(route, body)
	if a.Error != code {
		c.t.Fatalf("%s %.200v: status %d, %.500s; want %s", route, body, a.status, a.body, code)
	}
	return a
}

// eventually repeats a request until it gets the code, which is empty for success.
func (c caller) eventually(route string, body any, code string) (a answer) {
	c.t.Helper()
	testenv.Eventually(c.t, route+" to give "+code, func() bool {
		a = c.send(route, body)
		return a.status != 0 && a.Error == code
	})
	return a
}

func command(id, script string) object { return object{"sandbox_id": id, "command": script} }

func (c caller) wantOutput(id, script, want string) answer {
	c.t.Helper()
	a := c.ok("POST execute", command(id, script))
	if a.Stdout != want {
		c.t.Fatalf("%s gave %s, want %q", script, a.body, want)
	}
	return a
}

func (c caller) call(id string, request object) answer {
	c.t.Helper()
	return c.ok("POST sessions/"+id+"/call", request)
}
