package service

import (
	"context"
	"io"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
)

// codebase is the one way from an id to a codebase. Another user's looks absent.
func (s *Service) codebase(ctx context.Context, id string) (fleet.Codebase, error) {
	found, err := s.Fleet.Codebase(id)
	if err != nil || !auth.From(ctx).Sees(found.User) {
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
	added, err := s.Fleet.AddCodebase(id, archive)
	return describeCodebase(added), err
}

// GetCodebase describes a codebase.
func (s *Service) GetCodebase(ctx context.Context, req *pb.CodebaseRequest) (*pb.Codebase, error) {
	found, err := s.codebase(ctx, req.CodebaseId)
	return describeCodebase(found), err
}

// ListCodebases describes the codebases that the caller may see.
func (s *Service) ListCodebases(ctx context.Context, _ *pb.ListRequest) (*pb.Codebases, error) {
	list := &pb.Codebases{}
	for _, found := range s.Fleet.Codebases(auth.From(ctx).Sees) {
		list.Codebases = append(list.Codebases, describeCodebase(found))
	}
	return list, nil
}

// DeleteCodebase deletes a codebase.
func (s *Service) DeleteCodebase(ctx context.Context, req *pb.CodebaseRequest) (*pb.Done, error) {
	if _, err := s.codebase(ctx, req.CodebaseId); err != nil {
		return nil, err
	}
	if err := frees.allowed(ctx); err != nil {
		return nil, err
	}
	return &pb.Done{Ok: true}, s.Fleet.RemoveCodebase(req.CodebaseId)
}

func describeCodebase(c fleet.Codebase) *pb.Codebase {
	return &pb.Codebase{Id: c.ID, CodebaseId: c.ID, UserId: c.User, Name: c.Name, Files: int32(c.Files), CreatedAt: timestamppb.New(c.Created)}
}
