package gateway

import (
	"net/http"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/protocol"
)

func snapshotInPath(r *http.Request) (*pb.SnapshotRequest, error) {
	return &pb.SnapshotRequest{SnapshotId: r.PathValue("id")}, nil
}

func snapshotsInPath(r *http.Request) (*pb.ListSnapshotsRequest, error) {
	return &pb.ListSnapshotsRequest{SandboxId: r.PathValue("id")}, nil
}

func snapshotToTake(r *http.Request) (*pb.TakeSnapshotRequest, error) {
	req, err := strictBody[pb.TakeSnapshotRequest](r)
	if err != nil {
		return nil, err
	}
	return req, fillSandboxID(r, &req.SandboxId)
}

func snapshotToRestore(r *http.Request) (*pb.RestoreSnapshotRequest, error) {
	req, err := strictBody[pb.RestoreSnapshotRequest](r)
	if err != nil {
		return nil, err
	}
	return req, fillSandboxID(r, &req.SandboxId)
}

// fillSandboxID sets a message's field to the session in the path.
func fillSandboxID(r *http.Request, field *string) error {
	if *field != "" && *field != r.PathValue("id") {
		return protocol.Errorf(protocol.BadRequest, `the body's "sandbox_id" is not the path's; leave it out`)
	}
	*field = r.PathValue("id")
	return nil
}
