//go:build linux

package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// api is a client of a gateway that the benchmark started.
type api struct {
	b          *bench
	server     *server
	token      string
	httpClient *http.Client
}

// answer holds the fields that the benchmark reads from any route.
type answer struct {
	AccessToken string `json:"access_token"`
	SandboxID   string `json:"sandbox_id"`
	Stdout      string `json:"stdout"`
	Error       string `json:"error"`
	// Warm is a count in stats, and true or false in acquire.
	Warm any `json:"warm"`
}

func (b *bench) startGateway(pool, most int, env ...string) (*api, error) {
	a := &api{b: b, token: rand.Text(), httpClient: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}}
	var err error
	a.server, err = b.serve("towline-gateway", append(env, "TOWLINE_ADMIN_KEY="+a.token),
		"--listen", "127.0.0.1:0", "--state-dir", b.path(fmt.Sprint("gateway", pool)),
		"--pool-min-size", fmt.Sprint(pool), "--pool-max-size", fmt.Sprint(pool),
		"--max-sandboxes", fmt.Sprint(most), "--max-sessions", fmt.Sprint(most), "--rate-limit", "1000000")
	if err != nil {
		return nil, err
	}
	b.atEnd(a.httpClient.CloseIdleConnections)
	granted, err := a.call("POST", "auth/token", "user_id", "bench", "role", "user")
	a.token = granted.AccessToken
	return a, err
}

// call sends a JSON object of alternating names and values.
func (a *api) call(method, route string, fields ...string) (got answer, err error) {
	object := map[string]string{}
	for i := 0; i < len(fields); i += 2 {
		object[fields[i]] = fields[i+1]
	}
	body, _ := json.Marshal(object)
	req, err := http.NewRequestWithContext(a.b.ctx, method, a.server.URL+"/api/v1/"+route, bytes.NewReader(body))
	if err != nil {
		return got, err
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	req.Header.Set("Content-Type", "application/json")
	res, err := a.httpClient.Do(req)
	if err != nil {
		return got, err
	}
	defer res.Body.Close()
	body, err = io.ReadAll(res.Body)
	if err != nil || res.StatusCode/100 != 2 {
		return got, errors.Join(err, fmt.Errorf("%s: %s: %s", route, res.Status, body))
	}
	if len(body) > 0 {
		err = json.Unmarshal(body, &got)
	}
	return got, err
}

func (a *api) echo(sandbox string) error {
	got, err := a.call("POST", "execute", "sandbox_id", sandbox, "command", "echo "+sandbox)
	return errors.Join(err, same(got.Stdout, sandbox+"\n"))
}

// acquire runs a command too, so that a sandbox that is not yet ready counts for nothing.
func (a *api) acquire() (sandbox string, err error) {
	got, err := a.call("POST", "sandbox/acquire")
	if err != nil {
		return "", err
	}
	return got.SandboxID, a.echo(got.SandboxID)
}

func (a *api) acquirer(pool int) contender {
	var sandbox string
	return contender{
		name: "Towline",
		before: func(int) error {
			for ; ; time.Sleep(5 * time.Millisecond) {
				if stats, err := a.call("GET", "sandbox/stats"); err != nil || stats.Warm == float64(pool) {
					return err
				}
			}
		},
		do: func(int) (err error) {
			sandbox, err = a.acquire()
			return err
		},
		after: func(int) error {
			_, err := a.call("POST", "sandbox/release", "sandbox_id", sandbox)
			return err
		},
	}
}

func (b *bench) gateway() error {
	const pool = 2
	aim := b.size(1000, 4)
	warm, err := b.startGateway(pool, 2*pool)
	if err != nil {
		return err
	}
	cold, err := b.startGateway(0, aim+1)
	if err != nil {
		return err
	}
	sandbox, err := cold.acquire()
	if err != nil {
		return err
	}
	resumer := contender{
		name: "Towline",
		before: func(int) error {
			_, err := cold.call("POST", "sessions/"+sandbox+"/pause")
			return err
		},
		do: func(int) error {
			_, err := cold.call("POST", "sessions/"+sandbox+"/resume")
			return errors.Join(err, cold.echo(sandbox))
		},
	}
	// One at a time, since refilling the pool would slow whoever came next.
	for _, row := range []struct {
		work string
		contender
	}{{"warm acquire", warm.acquirer(pool)}, {"cold acquire", cold.acquirer(0)}, {"resume", resumer}} {
		measured, err := b.race(1, b.size(30, 1), row.contender)
		if err != nil {
			return err
		}
		b.add(timedRow("Gateway: "+row.work+", and a first command", measured[0]))
	}
	warm.server.stop()
	return cold.fill(sandbox, aim)
}

// fill acquires sandboxes until it has the aim or the machine refuses, then uses them all.
func (a *api) fill(first string, aim int) error {
	b, live := a.b, []string{first}
	for len(live) < aim {
		sandbox, err := a.acquire()
		if sandbox == "" && b.ctx.Err() == nil {
			b.say("  sandbox %d was refused: %v", len(live)+1, err)
			break
		} else if err != nil {
			return err
		}
		live = append(live, sandbox)
	}
	shared, err := familyMemory("smaps_rollup", "Pss", a.server.pid)
	if err != nil {
		return err
	}
	measured, err := b.inParallel(3*len(live), callers/4, func(i int) error { return a.echo(live[i%len(live)]) })
	if err != nil {
		return err
	}
	b.add(figure("Gateway: live sandboxes", float64(len(live)), "").atLeast(float64(aim)),
		figure("Gateway: memory for each, counting shared pages once", shared/float64(len(live)), "MiB"),
		timedRow(fmt.Sprintf("Gateway: execute across them all, %d at once", callers/4), measured))
	return nil
}
