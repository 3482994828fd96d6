package service

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// TakeSnapshot keeps a hosted session's files, for its user.
func (s *Service) TakeSnapshot(ctx context.Context, req *pb.TakeSnapshotRequest) (*pb.Snapshot, error) {
	session, err := s.session(ctx, req.SandboxId, ops.Writes)
	if err != nil {
		return nil, err
	}
	id, err := identity(ctx, session.User, req.Name, session.ID)
	if err != nil {
		return nil, err
	}
	taken, err := s.Fleet.TakeSnapshot(ctx, id, session)
	return describeSnapshot(taken), err
}

// GetSnapshot describes a snapshot.
func (s *Service) GetSnapshot(ctx context.Context, req *pb.SnapshotRequest) (*pb.Snapshot, error) {
	found, err := s.archive(ctx, store.Snapshots, req.SnapshotId)
	return describeSnapshot(found), err
}

// ListSnapshots describes the snapshots that the caller may see.
func (s *Service) ListSnapshots(ctx context.Context, req *pb.ListSnapshotsRequest) (*pb.SnapshotList, error) {
	snapshots, err := s.archives(ctx, store.Snapshots)
	if err != nil {
		return nil, err
	}
	list := &pb.SnapshotList{}
	for _, found := range snapshots {
		if req.SandboxId == "" || req.SandboxId == found.Session {
			list.Snapshots = append(list.Snapshots, describeSnapshot(found))
		}
	}
	return list, nil
}

// DeleteSnapshot deletes a snapshot.
func (s *Service) DeleteSnapshot(ctx context.Context, req *pb.SnapshotRequest) (*pb.Done, error) {
	return s.deleteArchive(ctx, store.Snapshots, req.SnapshotId)
}

// startFromSnapshot completes a new session. A snapshot holds what its rules hide, so
// they stay unless the caller could have chosen others.
func (s *Service) startFromSnapshot(ctx context.Context, want *fleet.Record, id string) error {
	snapshot, err := s.archive(ctx, store.Snapshots, id)
	if err != nil {
		return err
	}
	want.FromSnapshot = snapshot.ID
	want.Managed = want.Managed || snapshot.Managed
	want.Preset = cmp.Or(want.Preset, snapshot.Preset)
	if len(want.Rules) == 0 {
		want.Rules = snapshot.Rules
	}
	sameRules := want.Preset == snapshot.Preset && slices.Equal(want.Rules, snapshot.Rules)
	if snapshot.Managed && !sameRules && auth.From(ctx).Role != auth.Admin {
		return protocol.Errorf(protocol.PermissionDenied,
			"an admin set this snapshot's rules, so only an admin may start it with others; leave out preset and rules")
	}
	return nil
}

// RestoreSnapshot replaces a hosted session's files with a snapshot's.
func (s *Service) RestoreSnapshot(ctx context.Context, req *pb.RestoreSnapshotRequest) (*pb.Session, error) {
	session, err := s.session(ctx, req.SandboxId, ops.Writes)
	if err != nil {
		return nil, err
	}
	if req.SnapshotId == "" {
		return nil, protocol.Errorf(protocol.BadRequest, `"snapshot_id" is missing; GET /api/v1/snapshots lists them`)
	}
	snapshot, err := s.archive(ctx, store.Snapshots, req.SnapshotId)
	if err != nil {
		return nil, err
	}
	if err := mayRestore(auth.From(ctx), session, snapshot); err != nil {
		return nil, err
	}
	id, err := identity(ctx, session.User, "", snapshot.ID)
	if err != nil {
		return nil, err
	}
	restore := store.Restore{Key: id.Key, Request: id.Request}
	return sessionOf(s.Fleet.RestoreSnapshot(ctx, session.ID, snapshot.ID, restore))
}

// mayRestore keeps a restore from showing a user what an admin has hidden, and from
// replacing what an admin has protected.
func mayRestore(caller auth.Caller, session fleet.Record, snapshot fleet.Archive) error {
	ownPast := snapshot.Session == session.ID || snapshot.ID == session.FromSnapshot
	allTheUsers := snapshot.User == session.User && !snapshot.Managed && !session.Managed
	underAnAdmin := caller.Role == auth.Admin && (session.Managed || session.User == caller.User)
	switch {
	case ownPast || allTheUsers || underAnAdmin:
		return nil
	case session.Managed:
		return protocol.Errorf(protocol.PermissionDenied,
			"an admin set this session up, so only an admin may restore another session's snapshot into it")
	}
	return protocol.Errorf(protocol.PermissionDenied,
		"the snapshot holds files that this session's user may not export; acquire a sandbox with its snapshot_id")
}

func describeSnapshot(a fleet.Archive) *pb.Snapshot {
	return &pb.Snapshot{
		Id: a.ID, SnapshotId: a.ID, SandboxId: a.Session, UserId: a.User, Name: a.Name,
		Preset: a.Preset, Rules: a.Rules, CreatedAt: timestamppb.New(a.Created),
	}
}
