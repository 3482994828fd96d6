//go:build linux

package e2e

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// With SUPABASE_URL and SUPABASE_KEY set, this runs against that project.
func TestMainJob(t *testing.T) {
	m := newMachine(t)
	url, key := os.Getenv("SUPABASE_URL"), os.Getenv("SUPABASE_KEY")
	if url == "" {
		relay := m.serve(m.cmd(m.towline, "relay", "--quota", "free"))
		url, key = relay.URL, relay.Key
	}
	t.Log("through", url)
	m.env = append(m.env, "SUPABASE_URL="+url, "SUPABASE_KEY="+key)
	daemon := m.mainJob()
	if daemon.URL != url {
		t.Errorf("the daemon used %s", daemon.URL)
	}
	daemon.stop(syscall.SIGINT)
	contains(t, daemon.output(), `"subject":"python3 -B -m unittest"`, `"changes":"committed"`)
}

func TestDemo(t *testing.T) {
	m := newMachine(t)
	contains(t, m.run(filepath.Join(checkout, "scripts/demo"), bin),
		"Sharing", "Hidden    .env", "a fixed script", "✓ ", "The tests pass", "Round trip", "now holds: .env stats.py test_stats.py")
}

func TestMainJobAsAnOrdinaryUser(t *testing.T) {
	for _, kind := range []string{"bwrap", "docker"} {
		t.Run(kind, func(t *testing.T) {
			user := testenv.NewUser(t)
			args := []string{"--runtime", kind}
			if kind == "docker" {
				args = append(args, "--image", user.Docker(t))
			}
			m := &machine{t: t, folder: user.Home, env: user.Env, command: user.Command}
			m.towline, m.agent = user.Install(t, filepath.Join(bin, "towline")), user.Install(t, filepath.Join(bin, "scripted-agent"))
			m.run("sh", "-c", "mkdir project && echo KEY=CANARY > project/.env")
			m.folder = filepath.Join(user.Home, "project")
			findings := m.run(m.towline, append([]string{"doctor"}, args...)...)
			contains(t, findings, "can share a folder", " desktop: the agent can")
			if kind == "docker" {
				contains(t, findings, "note  desktop", "novnc openbox to the image")
			}
			m.mainJob(args...)
			m.run(m.towline, "exec", "--", "sh", "-c", "mkdir -p ro/x && echo y > ro/x/f && chmod -R a-w ro")
			contains(t, m.run("find", "stats.py", "ro/x/f", "-uid", strconv.Itoa(user.UID)), "stats.py", "ro/x/f")
			m.run(m.towline, "undo", "--since", "1h")
			if left := m.run("ls", "-A"); left != ".env\n" {
				t.Errorf("undo left %q", left)
			}
		})
	}
}

func TestRealtimeJSDrivesAPlainDaemon(t *testing.T) {
	testenv.Need(t, "node")
	if _, err := os.Stat(filepath.Join(checkout, "testdata/node/node_modules")); err != nil {
		testenv.Missing(t, "%v", err)
	}
	for _, version := range []string{"1.0.0", "2.0.0"} {
		m := newMachine(t)
		must(t, os.WriteFile(filepath.Join(m.folder, "main.py"), []byte("import os\n"), 0o644))
		daemon := m.up("--plain")
		m.env = append(m.env, "URL="+daemon.URL, "KEY="+daemon.Key, "SESSION="+daemon.Session, "VSN="+version)
		contains(t, m.run("node", filepath.Join(checkout, "testdata/node/plain-daemon.mjs")), "all answered")
		contains(t, m.read("main.py"), "Hello")
	}
}

func TestBadInputNeverStopsTheDaemon(t *testing.T) {
	for _, mode := range []string{"--plain=false", "--plain"} {
		m := newMachine(t)
		m.up(mode)
		cases := []struct {
			line string
			want protocol.Code
		}{
			{`{"type":"fs.write","path":`, protocol.BadRequest},
			{`{"type":"fs.explode"}`, protocol.UnknownType},
			{`{"type":"fs.write","path":"f"}`, protocol.BadRequest},
			{`{"type":"fs.write","path":"../f","content":"x"}`, protocol.PermissionDenied},
			{`{"type":"fs.write","path":"f","content":"` + strings.Repeat("x", protocol.MaxMessage) + `"}`, protocol.TooLarge},
			{`{"type":"hello"}`, ""},
		}
		var lines []string
		for _, c := range cases {
			lines = append(lines, c.line)
		}
		for i, got := range m.call(lines...) {
			if got.Error != cases[i].want || (got.Message == "") != got.OK {
				t.Errorf("%s %.60s: got %q: %s", mode, lines[i], got.Error, got.Message)
			}
		}
		if left := m.run("find", "..", "-ignore_readdir_race", "-name", "f"); left != "" {
			t.Errorf("bad input made %s", left)
		}
	}
}

func TestConnectionErrorsDiffer(t *testing.T) {
	m := newMachine(t)
	daemon := m.up()
	for want, config := range map[string]agentlink.PairingConfig{
		"offline":         {Session: "elsewhere"},
		"secret":          {Session: daemon.Session},
		"refused the key": {Session: daemon.Session, Key: rand.Text()},
	} {
		config.URL, config.Key = daemon.URL, cmp.Or(config.Key, daemon.Key)
		pairing, err := agentlink.Mint(config)
		must(t, err)
		cmd := m.cmd(m.towline, "exec", "--", "touch", "f")
		cmd.Env = append(cmd.Env, "TOWLINE_PAIRING="+pairing)
		out, err := cmd.CombinedOutput()
		if err == nil || strings.Contains(string(out), pairing) {
			t.Errorf("%s: %v: %s", want, err, out)
		}
		contains(t, string(out), want)
	}
}

func TestAPairingFromTheServerIsRememberedUntilUnpaired(t *testing.T) {
	m := newMachine(t)
	relay := m.serve(m.cmd(m.towline, "relay"))
	pairing, err := agentlink.Mint(agentlink.PairingConfig{URL: relay.URL, Key: relay.Key})
	must(t, err)
	cmd := m.cmd(m.towline, "up", "--pair")
	cmd.Stdin = strings.NewReader("\ufeff" + pairing + "\r\n")
	m.serve(cmd).stop(syscall.SIGINT)

	daemon := m.up()
	if daemon.Pairing != pairing {
		t.Fatal("the pairing was not remembered")
	}
	if res := m.call(`{"type":"unpair"}`)[0]; !res.OK {
		t.Fatal(res.Message)
	}
	<-daemon.done
	contains(t, daemon.output(), `"event":"unpaired"`)
	if m.up().URL == relay.URL {
		t.Error("the pairing was not forgotten")
	}
}
