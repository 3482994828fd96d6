package service

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/wire/pairing"
	"github.com/towline-dev/towline/protocol"
)

// identity describes something that the caller is about to make for owner, who
// is the caller if empty. request tells one use of an Idempotency-Key from another.
func identity(ctx context.Context, owner, name string, request ...string) (fleet.Identity, error) {
	caller := auth.From(ctx)
	id := fleet.Identity{User: cmp.Or(owner, caller.User), Name: name}
	if err := allowed(ctx, ops.Writes); err != nil {
		return id, err
	}
	if err := auth.CheckName("name", name); err != nil {
		return id, err
	}
	if err := auth.CheckName("user_id", owner); err != nil {
		return id, err
	}
	if !caller.Sees(id.User) {
		return id, protocol.Errorf(protocol.PermissionDenied, "only an admin may act for another user")
	}
	if caller.Key != "" {
		id.Key = digest(caller.User, caller.Key)
		id.Request = digest(append([]string{id.User, name}, request...)...)
	}
	return id, nil
}

// Acquire starts a sandbox, or attaches a daemon.
func (s *Service) Acquire(ctx context.Context, req *pb.AcquireRequest) (*pb.Session, error) {
	// Stored keys go by this list, so it must stay the same for a request without a snapshot.
	request := append([]string{"acquire" + req.SnapshotId, req.Preset, req.CodebaseId, req.Pairing}, req.Rules...)
	id, err := identity(ctx, req.UserId, req.Name, request...)
	if err != nil {
		return nil, err
	}
	policy := hosted.Policy{Preset: req.Preset, Rules: req.Rules}
	want := fleet.Record{Identity: id, Policy: policy, Codebase: req.CodebaseId}
	want.Managed = id.User != auth.From(ctx).User
	switch {
	case req.SnapshotId != "" && (req.Pairing != "" || req.CodebaseId != ""):
		err = protocol.Errorf(protocol.BadRequest, "a snapshot has its own files, so it takes no pairing or codebase")
	case req.SnapshotId != "":
		err = s.startFromSnapshot(ctx, &want, req.SnapshotId)
	case req.Pairing != "" && (req.Preset != "" || len(req.Rules) > 0 || req.CodebaseId != ""):
		err = protocol.Errorf(protocol.BadRequest,
			"a pairing takes no preset, rules or codebase: the daemon's owner alone sets those")
	case req.Pairing != "":
		want.Pairing, err = s.checkPairing(ctx, req.Pairing)
	case req.CodebaseId != "":
		_, err = s.archive(ctx, store.Codebases, req.CodebaseId)
	}
	if err != nil {
		return nil, err
	}
	return sessionOf(s.Fleet.Create(ctx, want, nil))
}

// checkPairing decides whether the gateway may dial the server that a pairing
// names, which could be any address that the gateway can reach and the user cannot.
func (s *Service) checkPairing(ctx context.Context, text string) (string, error) {
	p, err := pairing.Parse(text)
	listed := slices.ContainsFunc(s.AllowRealtime, func(url string) bool {
		return strings.TrimSuffix(url, "/") == strings.TrimSuffix(p.URL, "/")
	})
	switch {
	case err != nil:
		return "", protocol.Errorf(protocol.BadRequest, "%v", err)
	case !listed && auth.From(ctx).Role != auth.Admin:
		return "", protocol.Errorf(protocol.PermissionDenied,
			"the gateway may not dial %.200q for a user; have an admin attach the pairing with your user_id, "+
				"or start the gateway with --allow-realtime and that URL", p.URL)
	case p.Private:
		return "", protocol.Errorf(protocol.BadRequest,
			"the pairing is for a private channel, which the gateway has no token to join; "+
				"pair without --private, which is just as sealed")
	}
	return p.Encode(), nil
}

// Import makes a session, the caller's own, from an exported archive.
func (s *Service) Import(ctx context.Context, archive io.Reader) (*pb.Session, error) {
	id, err := identity(ctx, "", "", "import")
	if err != nil {
		return nil, err
	}
	return sessionOf(s.Fleet.Create(ctx, fleet.Record{Identity: id}, archive))
}

// Export returns a session's archive, for the caller to close. It holds what the
// rules hide, so it is only for whoever could have chosen other rules.
func (s *Service) Export(ctx context.Context, req *pb.SessionRequest) (*os.File, error) {
	record, err := s.session(ctx, req.SandboxId, ops.Frees)
	if err != nil {
		return nil, err
	}
	if record.Managed && auth.From(ctx).Role != auth.Admin {
		return nil, protocol.Errorf(protocol.PermissionDenied,
			"an admin set this session's rules, so only an admin may export it")
	}
	return s.Fleet.Export(ctx, record.ID)
}

// Release destroys a hosted session, and forgets an attached one.
func (s *Service) Release(ctx context.Context, req *pb.SessionRequest) (*pb.Done, error) {
	if _, err := s.session(ctx, req.SandboxId, ops.Frees); err != nil {
		return nil, err
	}
	return &pb.Done{Ok: true}, s.Fleet.Release(ctx, req.SandboxId)
}

// GetSession describes a session.
func (s *Service) GetSession(ctx context.Context, req *pb.SessionRequest) (*pb.Session, error) {
	return sessionOf(s.session(ctx, req.SandboxId, ops.Reads))
}

// PauseSession stops a session's processes and keeps its files.
func (s *Service) PauseSession(ctx context.Context, req *pb.SessionRequest) (*pb.Session, error) {
	if _, err := s.session(ctx, req.SandboxId, ops.Frees); err != nil {
		return nil, err
	}
	return sessionOf(s.Fleet.Pause(ctx, req.SandboxId))
}

// ResumeSession makes a session run.
func (s *Service) ResumeSession(ctx context.Context, req *pb.SessionRequest) (*pb.Session, error) {
	if _, err := s.session(ctx, req.SandboxId, ops.Frees); err != nil {
		return nil, err
	}
	return sessionOf(s.Fleet.Resume(ctx, req.SandboxId))
}

func (s *Service) visibleSessions(ctx context.Context) ([]fleet.Record, error) {
	caller := auth.From(ctx)
	owner := caller.User
	if caller.Role == auth.Admin {
		owner = "" // everyone
	}
	records, err := s.Fleet.Sessions(ctx, owner)
	return slices.DeleteFunc(records, func(record fleet.Record) bool { return !caller.Sees(record.User) }), err
}

// ListSessions describes the sessions that the caller may see.
func (s *Service) ListSessions(ctx context.Context, _ *pb.ListRequest) (*pb.Sessions, error) {
	records, err := s.visibleSessions(ctx)
	if err != nil {
		return nil, err
	}
	list := &pb.Sessions{}
	for _, record := range records {
		list.Sessions = append(list.Sessions, describe(record))
	}
	return list, nil
}

// GetStats counts the sessions that the caller may see, and the warm pool.
func (s *Service) GetStats(ctx context.Context, _ *pb.StatsRequest) (*pb.Stats, error) {
	records, err := s.visibleSessions(ctx)
	if err != nil {
		return nil, err
	}
	counts := map[fleet.State]int32{}
	for _, record := range records {
		counts[record.State]++
	}
	config := s.Fleet.Config()
	return &pb.Stats{
		Total:   int32(len(records)),
		Running: counts[fleet.Running], Idle: counts[fleet.Idle], Paused: counts[fleet.Paused],
		Warm:        int32(s.Fleet.Warm()),
		PoolMinSize: int32(config.PoolMin), PoolMaxSize: int32(config.PoolMax),
		MaxSandboxes: int32(config.MaxSandboxes),
	}, nil
}

func sessionOf(record fleet.Record, err error) (*pb.Session, error) {
	if err != nil {
		return nil, err
	}
	return describe(record), nil
}

func describe(r fleet.Record) *pb.Session {
	session := &pb.Session{
		Id: r.ID, SandboxId: r.ID, UserId: r.User, Name: r.Name, Kind: r.Kind(), State: string(r.State),
		Preset: r.Preset, Rules: r.Rules, CodebaseId: r.Codebase, SnapshotId: r.FromSnapshot, Warm: r.Warm,
		CreatedAt: timestamppb.New(r.Created), LastUsedAt: timestamppb.New(r.LastUsed),
	}
	for _, moment := range r.Rollbacks {
		session.Rollbacks = append(session.Rollbacks, timestamppb.New(moment))
	}
	if len(session.Rollbacks) > 0 {
		session.RestoredFrom = session.Rollbacks[0]
	}
	return session
}
