//go:build linux

package e2e

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

// screen is the terminal of a running command.
type screen struct {
	server
	t        *testing.T
	keyboard *os.File
}

func (m *machine) inTerminal(args ...string) *screen {
	cmd := m.cmd(m.towline, args...)
	cmd.Env = append(cmd.Env, "NO_COLOR=1")
	terminal, err := pty.Start(cmd)
	must(m.t, err)
	s := &screen{t: m.t, keyboard: terminal}
	go io.Copy(s, terminal) //nolint:errcheck // it ends with the terminal
	m.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
		terminal.Close()
	})
	return s
}

func (s *screen) await(text string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the terminal shows "+text, func() bool { return strings.Contains(s.output(), text) })
}

func (s *screen) press(keys string) {
	_, err := s.keyboard.WriteString(keys)
	must(s.t, err)
}

func TestTheBannerSaysWhatTheRulesInForceHide(t *testing.T) {
	s := newMachine(t).inTerminal("up", "--rule", "read:**", "--rule", "write:/web")
	s.await(`so the agent can read ".env"`)
	contains(t, s.output(), "Hidden    nothing", "Reopened  read:** opens *.env, .env*", "Reopened  write:/web opens")
}

func TestNoErrorRepeatsAPairing(t *testing.T) {
	m := newMachine(t)
	p, err := pairing.Mint("ws://127.0.0.1:1", "key", "")
	must(t, err)
	text := p.Encode()
	settings := filepath.Join(t.TempDir(), "config.toml")
	must(t, os.WriteFile(settings, []byte("pair = false\n"+text+" = true"), 0o600))
	for _, args := range [][]string{
		{"up", "--pair", text}, {"up", "--pair=" + text}, {"up", "--pair", text[:30] + "\n" + text[30:]},
		{"service", "install", "--pair", text}, {"up", "--name", text}, {"up", "--config", text},
		{"up", "--config", settings}, {"status", "-C", text}, {"call", text}, {"forward", text}, {text},
	} {
		out, err := m.cmd(m.towline, args...).CombinedOutput()
		secretPart := strings.ToLower(strings.ReplaceAll(text[32:44], "_", "-"))
		if err == nil || strings.Contains(strings.ToLower(strings.ReplaceAll(string(out), "_", "-")), secretPart) {
			t.Errorf("%.20q: %v: %s", args, err, out)
		}
	}
	out, _ := m.cmd(m.towline, "up", "--pair", text).CombinedOutput()
	contains(t, string(out), "give --pair alone")
}

func TestAWrappedPairingIsReadWhole(t *testing.T) {
	m := newMachine(t)
	relay := m.serve(m.cmd(m.towline, "relay"))
	p, err := pairing.Mint(relay.URL, relay.Key, "")
	must(t, err)
	text := p.Encode()

	piped := m.cmd(m.towline, "up", "--pair", "--name", "piped")
	piped.Stdin = strings.NewReader(text[:40] + "\r\n  " + text[40:80] + "\r\n" + text[80:])
	up := m.serve(piped)
	if up.Pairing != text {
		t.Error("the piped pairing changed")
	}
	up.stop(syscall.SIGINT)

	s := m.inTerminal("up", "--pair")
	s.await("Paste the pairing")
	s.press(text[:40] + "\r")
	s.await("not the whole pairing yet")
	s.press(text[40:] + "\r")
	s.await("Paired with the agent's server")
	if strings.Contains(s.output(), text[40:60]) {
		t.Errorf("the terminal shows the secret: %s", s.output())
	}

	s = m.inTerminal("up", "--pair", "--name", "short")
	s.await("Paste the pairing")
	s.press(text[:40] + "\r\r")
	s.await("cut short")
}

func TestAPauseFromBeforeIsAnnounced(t *testing.T) {
	m := newMachine(t)
	up := m.up()
	m.run(m.towline, "pause")
	up.stop(syscall.SIGINT)
	contains(t, m.run(m.towline, "status"), "not being shared", "Paused")
	contains(t, m.run(m.towline, "status", "--json"), `"paused":true`)
	m.inTerminal("up").await("Paused    this session is paused")
}

func TestAFolderThatMovesIsAnnounced(t *testing.T) {
	m := newMachine(t)
	s := m.inTerminal("up")
	s.await("Ctrl-C stops")
	m.env = append(m.env, "TOWLINE_PAIRING="+m.shown("pairing"))
	shared := m.folder
	m.folder = filepath.Dir(shared)
	must(t, os.Rename(shared, shared+".old"))
	if results := m.call(`{"type":"fs.write","path":"a","content":"a"}`); results[0].OK {
		t.Error("a write succeeded")
	}
	warning := regexp.MustCompile("warning: .*moved")
	testenv.Eventually(t, "the terminal warns of the move", func() bool { return warning.MatchString(s.output()) })
	contains(t, m.run(m.towline, "status", "-C", shared), "cannot be shared", "moved")
}
