package service

import (
	"context"
	"slices"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/internal/ops"
)

// archive is the one way from an id to a codebase or a snapshot. Another user's looks absent.
func (s *Service) archive(ctx context.Context, kind store.Kind, id string) (fleet.Archive, error) {
	found, err := s.Fleet.Archive(ctx, kind, id)
	if err != nil {
		return fleet.Archive{}, err
	}
	if !auth.From(ctx).Sees(found.User) {
		return fleet.Archive{}, fleet.NoArchive(kind, id)
	}
	return found, nil
}

// archives returns those that the caller may see.
func (s *Service) archives(ctx context.Context, kind store.Kind) ([]fleet.Archive, error) {
	caller := auth.From(ctx)
	owner := caller.User
	if caller.Role == auth.Admin {
		owner = "" // everyone
	}
	found, err := s.Fleet.Archives(ctx, kind, owner)
	return slices.DeleteFunc(found, func(archive fleet.Archive) bool { return !caller.Sees(archive.User) }), err
}

func (s *Service) deleteArchive(ctx context.Context, kind store.Kind, id string) (*pb.Done, error) {
	found, err := s.archive(ctx, kind, id)
	if err != nil {
		return nil, err
	}
	if err := allowed(ctx, ops.Frees); err != nil {
		return nil, err
	}
	return &pb.Done{Ok: true}, s.Fleet.RemoveArchive(ctx, kind, found.ID)
}
