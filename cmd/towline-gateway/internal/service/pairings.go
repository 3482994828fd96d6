package service

import (
	"context"

	"github.com/towline-dev/towline/agentlink"
	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

// MintPairing returns a new pairing that the caller could attach. The gateway keeps nothing of it, and dials nothing.
func (s *Service) MintPairing(ctx context.Context, req *pb.PairingRequest) (*pb.Pairing, error) {
	if err := allowed(ctx, ops.Writes); err != nil {
		return nil, err
	}
	config := agentlink.PairingConfig{URL: req.Url, Key: req.Key, Label: req.Label}
	if config.URL == "" && len(s.AllowRealtime) == 1 {
		config.URL = s.AllowRealtime[0]
	}
	if config.URL == "" || config.Key == "" {
		return nil, protocol.Errorf(protocol.BadRequest,
			`a pairing needs the "url" of a Supabase project or a relay, and its public "key"`)
	}
	text, err := agentlink.Mint(config)
	if err != nil {
		return nil, protocol.Errorf(protocol.BadRequest, "%v", err)
	}
	text, err = s.checkPairing(ctx, text)
	if err != nil {
		return nil, err
	}
	return &pb.Pairing{Pairing: text}, nil
}
