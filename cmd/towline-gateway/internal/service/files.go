package service

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"strconv"

	"github.com/towline-dev/towline/agentlink"
	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// Read calls consume with an open file, which is valid until that returns.
func (s *Service) Read(ctx context.Context, req *pb.FileRequest, consume func(*agentlink.File) error) error {
	return s.use(ctx, req.SandboxId, ops.Reads, 0, func(ctx context.Context, client *agentlink.Client) error {
		file, err := client.Open(ctx, cmp.Or(req.Path, protocol.Workspace))
		if err != nil {
			return err
		}
		defer file.Close()
		return consume(file)
	})
}

// List returns the daemon's listing of a directory.
func (s *Service) List(ctx context.Context, req *pb.FileRequest) (result *protocol.Result, err error) {
	err = s.use(ctx, req.SandboxId, ops.Reads, 0, func(ctx context.Context, client *agentlink.Client) (err error) {
		path := cmp.Or(req.Path, protocol.Workspace)
		result, err = client.Do(ctx, &protocol.Request{Type: protocol.OpList, Path: path, Depth: int(req.Depth)})
		return err
	})
	return result, err
}

// Write creates or replaces a file, whole or not at all.
func (s *Service) Write(ctx context.Context, req *pb.FileRequest, content io.Reader) (agentlink.Outcome, error) {
	var outcome agentlink.Outcome
	err := s.use(ctx, req.SandboxId, ops.Writes, 0, func(ctx context.Context, client *agentlink.Client) error {
		mode, err := strconv.ParseUint(cmp.Or(req.Mode, "0"), 8, 9)
		if err != nil {
			return protocol.Errorf(protocol.BadRequest, `"mode" must be permission bits in octal, such as 755`)
		}
		options := []agentlink.WriteOption{agentlink.Mode(fs.FileMode(mode)), agentlink.IfMatch(req.IfMatch)}
		outcome, err = client.Upload(ctx, req.Path, content, options...)
		return err
	})
	return outcome, err
}

// Delete removes a file or a directory.
func (s *Service) Delete(ctx context.Context, req *pb.FileRequest) (outcome agentlink.Outcome, err error) {
	err = s.use(ctx, req.SandboxId, ops.Frees, 0, func(ctx context.Context, client *agentlink.Client) error {
		remove := &protocol.Request{Type: protocol.OpRemove, Path: req.Path, Recursive: req.Recursive}
		result, err := client.Do(ctx, remove)
		if err == nil {
			outcome = agentlink.Outcome{Effects: result.Effects, Notice: result.Notice}
		}
		return err
	})
	return outcome, err
}
