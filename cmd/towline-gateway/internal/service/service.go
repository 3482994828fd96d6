// Package service is the gateway's operations, with the decision of who may do
// what. REST and gRPC both call it. Every method takes its caller from
// the context, as [auth.With] stored it.
package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/fleet"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// Service is safe for concurrent use.
type Service struct {
	Fleet     *fleet.Fleet
	Authority auth.Authority
	// AllowRealtime lists the servers whose pairings a user may attach.
	AllowRealtime []string
}

// allowed refuses a caller whose role lacks the access. Any role but user and admin may only read.
func allowed(ctx context.Context, need ops.Access) error {
	role := auth.From(ctx).Role
	if need != ops.Reads && role != auth.User && role != auth.Admin {
		return protocol.Errorf(protocol.PermissionDenied,
			"a viewer may only read; this needs a token with the role user")
	}
	return nil
}

// session is the one way from an id to a session. Another user's looks absent.
func (s *Service) session(ctx context.Context, id string, need ops.Access) (fleet.Record, error) {
	if id == "" {
		return fleet.Record{}, protocol.Errorf(protocol.BadRequest,
			`"sandbox_id" is missing; POST /api/v1/sandbox/acquire gives one`)
	}
	record, err := s.Fleet.Session(ctx, id)
	if err != nil {
		return fleet.Record{}, err
	}
	if !auth.From(ctx).Sees(record.User) {
		return fleet.Record{}, fleet.NoSession(id)
	}
	return record, allowed(ctx, need)
}

// digest hashes a list of strings. It joins them with NUL, so only the last may hold one.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])
}

// IssueToken signs a token for a bearer of the admin key.
func (s *Service) IssueToken(ctx context.Context, req *pb.TokenRequest) (*pb.Token, error) {
	if !auth.From(ctx).HasAdminKey {
		return nil, protocol.Errorf(protocol.PermissionDenied, "only the admin key issues tokens")
	}
	token, life, err := s.Authority.Issue(req.UserId, auth.Role(req.Role), time.Duration(req.ExpiresIn)*time.Second)
	if err != nil {
		return nil, err
	}
	return &pb.Token{AccessToken: token, TokenType: "Bearer", ExpiresIn: int32(life.Seconds())}, nil
}
