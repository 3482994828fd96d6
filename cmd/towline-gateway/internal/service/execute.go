package service

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/towline-dev/towline/agentlink"
	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/runcode"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// Output hears a command's output as it comes. The stream is "stdout" or "stderr".
type Output func(stream string, data []byte) error

// Run runs a command or a piece of code. With an output, the Exit repeats none of
// it. After [protocol.Timeout] the Exit has the output so far.
func (s *Service) Run(ctx context.Context, req *pb.ExecuteRequest, output Output) (exit agentlink.Exit, err error) {
	exit.Code = -1
	if _, err := s.session(ctx, req.SandboxId, ops.Writes); err != nil {
		return exit, err
	}
	if req.Timeout < 0 || req.Timeout > protocol.MaxTimeout || math.IsNaN(req.Timeout) {
		return exit, protocol.Errorf(protocol.BadRequest,
			`the field "timeout" must be from 0 to %d seconds`, protocol.MaxTimeout)
	}
	timeout := seconds(cmp.Or(req.Timeout, protocol.DefaultTimeout))
	command := agentlink.Command{Dir: req.Cwd, Env: req.Env, Timeout: timeout}
	command.Cmd, err = script(req)
	if err != nil {
		return exit, err
	}
	if req.Stdin != "" {
		command.Stdin = strings.NewReader(req.Stdin)
	}
	if output != nil {
		named := auth.From(ctx).Key != ""
		command.Stdout, command.Stderr = stream{"stdout", output, named}, stream{"stderr", output, named}
	}
	execute := func(ctx context.Context, client *agentlink.Client) (err error) {
		exit, err = client.Exec(ctx, command)
		return err
	}
	err = s.use(ctx, req.SandboxId, ops.Writes, timeout, execute)
	if output != nil {
		exit.Stdout, exit.Stderr, exit.Truncated = nil, nil, false
	}
	return exit, err
}

// TimedOut reports whether Run's error is the command's own timeout, which is a
// result like any other.
func TimedOut(err error) bool { return errors.Is(err, protocol.Timeout) }

type stream struct {
	name   string
	output Output
	// lasting lets the command run on after the caller has hung up.
	lasting bool
}

func (s stream) Write(data []byte) (int, error) {
	err := s.output(s.name, data)
	if err != nil && !s.lasting {
		return 0, errors.Join(context.Canceled, err)
	}
	return len(data), nil
}

// script depends on the request alone, so that a retry is the same request.
func script(req *pb.ExecuteRequest) (string, error) {
	// Quoting can make code four times as long.
	if len(req.Code) > protocol.MaxCommand {
		return "", protocol.Errorf(protocol.TooLarge,
			`the field "code" has %d bytes and the limit is %d`, len(req.Code), protocol.MaxCommand)
	}
	if (req.Command == "") == (req.Code == "") {
		return "", protocol.Errorf(protocol.BadRequest, `give either "command", or "code" with "language"`)
	}
	if req.Command != "" {
		return req.Command, nil
	}
	script, known := runcode.Script(req.Language, req.Code)
	if !known {
		return "", protocol.Errorf(protocol.BadRequest,
			`the field "language" is %.32q and must be python, node, go or bash`, req.Language)
	}
	return script, nil
}
