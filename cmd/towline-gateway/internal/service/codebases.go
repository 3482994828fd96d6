package service

import (
	"context"
	"io"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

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
	found, err := s.archive(ctx, store.Codebases, req.CodebaseId)
	return describeCodebase(found), err
}

// ListCodebases describes the codebases that the caller may see.
func (s *Service) ListCodebases(ctx context.Context, _ *pb.ListRequest) (*pb.Codebases, error) {
	codebases, err := s.archives(ctx, store.Codebases)
	if err != nil {
		return nil, err
	}
	list := &pb.Codebases{}
	for _, found := range codebases {
		list.Codebases = append(list.Codebases, describeCodebase(found))
	}
	return list, nil
}

// DeleteCodebase deletes a codebase.
func (s *Service) DeleteCodebase(ctx context.Context, req *pb.CodebaseRequest) (*pb.Done, error) {
	return s.deleteArchive(ctx, store.Codebases, req.CodebaseId)
}

func describeCodebase(c fleet.Archive) *pb.Codebase {
	return &pb.Codebase{
		Id: c.ID, CodebaseId: c.ID, UserId: c.User, Name: c.Name,
		Files: int32(c.Files), CreatedAt: timestamppb.New(c.Created),
	}
}
