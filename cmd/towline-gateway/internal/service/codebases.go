package service

import (
	"context"
	"io"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/internal/ops"
)

// codebase is the one way from an id to a codebase. Another user's looks absent.
func (s *Service) codebase(ctx context.Context, id string) (fleet.Codebase, error) {
	found, err := s.Fleet.Codebase(ctx, id)
	if err != nil {
		return fleet.Codebase{}, err
	}
	if !auth.From(ctx).Sees(found.User) {
		return fleet.Codebase{}, fleet.NoCodebase(id)
	}
	return found, nil
}

// AddCodebase stores a tar or tar.gz archive for sandboxes to start from.
func (s *Service) AddCodebase(ctx context.Context, name string, archive io.Reader) (*pb.Codebase, error) {
	id, err := identity(ctx, "", name)
	if err != nil {
		return nil, err
	}
	added, err := s.Fleet.AddCodebase(ctx, id, archive)
	return describeCodebase(added), err
}

// GetCodebase describes a codebase.
func (s *Service) GetCodebase(ctx context.Context, req *pb.CodebaseRequest) (*pb.Codebase, error) {
	found, err := s.codebase(ctx, req.CodebaseId)
	return describeCodebase(found), err
}

// ListCodebases describes the codebases that the caller may see.
func (s *Service) ListCodebases(ctx context.Context, _ *pb.ListRequest) (*pb.Codebases, error) {
	caller := auth.From(ctx)
	owner := caller.User
	if caller.Role == auth.Admin {
		owner = "" // everyone
	}
	codebases, err := s.Fleet.Codebases(ctx, owner)
	if err != nil {
		return nil, err
	}
	list := &pb.Codebases{}
	for _, found := range codebases {
		if caller.Sees(found.User) {
			list.Codebases = append(list.Codebases, describeCodebase(found))
		}
	}
	return list, nil
}

// DeleteCodebase deletes a codebase.
func (s *Service) DeleteCodebase(ctx context.Context, req *pb.CodebaseRequest) (*pb.Done, error) {
	if _, err := s.codebase(ctx, req.CodebaseId); err != nil {
		return nil, err
	}
	if err := allowed(ctx, ops.Frees); err != nil {
		return nil, err
	}
	return &pb.Done{Ok: true}, s.Fleet.RemoveCodebase(ctx, req.CodebaseId)
}

func describeCodebase(c fleet.Codebase) *pb.Codebase {
	return &pb.Codebase{
		Id: c.ID, CodebaseId: c.ID, UserId: c.User, Name: c.Name,
		Files: int32(c.Files), CreatedAt: timestamppb.New(c.Created),
	}
}
