//go:build linux

package twin

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// request and result are lines of `towline call`.
type request struct {
	Type    string  `json:"type"`
	Path    string  `json:"path,omitzero"`
	To      string  `json:"to,omitzero"`
	Content string  `json:"content,omitzero"`
	Old     string  `json:"old,omitzero"`
	New     string  `json:"new,omitzero"`
	Cmd     string  `json:"cmd,omitzero"`
	Timeout float64 `json:"timeout,omitzero"`
}

type result struct {
	OK       bool   `json:"ok"`
	Stdout   string `json:"stdout"`
	ExitCode int    `json:"exit_code"`

	line string
}

// shared is the side with Towline: the agent's steps go through `towline call` to `towline up`.
type shared struct {
	*machine
	binary string
	image  string // for Docker, or empty for bwrap

	children []*exec.Cmd
	requests *json.Encoder
	results  *json.Decoder
}

func (s *shared) up(options string) error {
	options += " --env LOG=/tmp/log"
	for _, variable := range sharedEnv {
		options += " --env " + variable
	}
	if s.image != "" {
		// The mounts turn the small test image into one that has the project's tools.
		options += " --runtime docker --image " + s.image + " --mount /usr/lib --mount " + tools + " --env PATH"
	}
	_, events, err := s.spawn("up --json "+options, "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
	if err != nil {
		return err
	}
	var ready struct{ Pairing string }
	if err := events.Decode(&ready); err != nil {
		return fmt.Errorf("towline up did not start: %w", err)
	}
	go func() {
		// The daemon must never wait for a reader. This ends when the daemon does.
		for events.Decode(new(json.RawMessage)) == nil {
		}
	}()
	s.requests, s.results, err = s.spawn("call", "TOWLINE_PAIRING="+ready.Pairing)
	return err
}

// spawn starts towline, which runs until close, and returns its input and output. Its errors go to the test's log.
func (s *shared) spawn(args, variable string) (*json.Encoder, *json.Decoder, error) {
	cmd := s.command(context.Background(), "exec "+s.binary+" "+args)
	cmd.Env = append(cmd.Env, variable)
	cmd.Stderr = s.t.Output()
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	s.children = append(s.children, cmd)
	return json.NewEncoder(input), json.NewDecoder(output), nil
}

// call returns an error for a request that fails, and for any result that holds the secret.
func (s *shared) call(r request) (result, error) {
	if err := s.requests.Encode(r); err != nil {
		return result{}, err
	}
	var line json.RawMessage
	if err := s.results.Decode(&line); err != nil {
		return result{}, fmt.Errorf("towline call gave no result: %w", err)
	}
	answer := result{line: string(line)}
	if err := json.Unmarshal(line, &answer); err != nil {
		return answer, err
	}
	if strings.Contains(answer.line, secret) {
		s.t.Errorf("a secret reached the agent: %s", line)
	}
	if !answer.OK || answer.ExitCode != 0 {
		return answer, fmt.Errorf("%s", line)
	}
	return answer, nil
}

func (s *shared) agent(script string) (string, error) {
	answer, err := s.call(request{Type: "shell.exec", Cmd: strict + script, Timeout: commandTimeout.Seconds()})
	return answer.Stdout, err
}

// stopped allows longer each time that a busy machine keeps the script from finishing.
func (s *shared) stopped(script string) error {
	for timeout := 1.0; timeout < commandTimeout.Seconds(); timeout *= 4 {
		answer, err := s.call(request{Type: "shell.exec", Cmd: strict + script + "\necho done; sleep 999", Timeout: timeout})
		if !strings.Contains(answer.line, `"timeout"`) {
			return fmt.Errorf("it did not time out: %w", err)
		}
		if strings.HasSuffix(answer.Stdout, "done\n") {
			return nil
		}
		// What this attempt left half done would be applied with the next one's work.
		if err := s.towline("discard --set-aside", ""); err != nil {
			return err
		}
	}
	return context.DeadlineExceeded
}

func (s *shared) towline(args, _ string) error {
	_, err := s.run(s.binary + " " + args)
	return err
}

func (s *shared) start(script string) error {
	_, err := s.call(request{Type: "proc.start", Cmd: script})
	return err
}

func (s *shared) fileOperation(r request) error {
	_, err := s.call(r)
	return err
}

func (s *shared) close() {
	for _, cmd := range slices.Backward(s.children) {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = cmd.Wait()
	}
}
