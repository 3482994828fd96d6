package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/towline-dev/towline/agentlink"
	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/protocol"
)

// maxRanges bounds the parts of one Range header. Each costs a read of the file.
const maxRanges = 100

// outcomeJSON is the part that a failure, a change and an execution share.
type outcomeJSON struct {
	OK      bool          `json:"ok"`
	Error   protocol.Code `json:"error,omitzero"`
	Message string        `json:"message,omitzero"`
	Notice  string        `json:"notice,omitzero"`
	protocol.Effects
}

func succeeded(outcome agentlink.Outcome) outcomeJSON {
	return outcomeJSON{OK: true, Notice: outcome.Notice, Effects: outcome.Effects}
}

func fileInQuery(r *http.Request) (*pb.FileRequest, error) {
	// URL.Query would drop a bad pair in silence, and no path means the workspace.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, protocol.Errorf(protocol.BadRequest, "the query is not URL-encoded: %v", err)
	}
	depth, depthErr := strconv.ParseInt(cmp.Or(query.Get("depth"), "0"), 10, 32)
	recursive, recursiveErr := strconv.ParseBool(cmp.Or(query.Get("recursive"), "false"))
	if depthErr != nil || recursiveErr != nil {
		return nil, protocol.Errorf(protocol.BadRequest, `"depth" must be a number, and "recursive" true or false`)
	}
	req := &pb.FileRequest{
		SandboxId: query.Get("sandbox_id"), Path: query.Get("path"),
		Depth: int32(depth), Recursive: recursive, Mode: query.Get("mode"), IfMatch: query.Get("if_match"),
	}
	fields := req.ProtoReflect().Descriptor().Fields()
	var unknown []string
	for name := range query {
		if fields.ByTextName(name) == nil {
			unknown = append(unknown, name)
		}
	}
	return req, unknownFieldsOf(r.Context()).report(unknown)
}

func (g *Gateway) readFile(w http.ResponseWriter, r *http.Request) error {
	req, err := fileInQuery(r)
	if err != nil {
		return err
	}
	if strings.Count(r.Header.Get("Range"), ",") >= maxRanges {
		return protocol.Errorf(protocol.TooLarge, "the header Range may have at most %d parts", maxRanges)
	}
	err = g.service.Read(r.Context(), req, func(file *agentlink.File) error {
		// A failure on the way leaves the body short of its Content-Length.
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, file)
		return nil
	})
	if !errors.Is(err, protocol.IsDirectory) {
		return err
	}
	listing, err := g.service.List(r.Context(), req)
	if err != nil {
		return err
	}
	return writeJSON(w, struct {
		Entries   []protocol.Entry `json:"entries"`
		Truncated bool             `json:"truncated"`
	}{append([]protocol.Entry{}, listing.Entries...), listing.Truncated})
}

func (g *Gateway) writeFile(w http.ResponseWriter, r *http.Request) error {
	return changeFile(w, r, func(req *pb.FileRequest) (agentlink.Outcome, error) {
		return g.service.Write(r.Context(), req, r.Body)
	})
}

func (g *Gateway) deleteFile(w http.ResponseWriter, r *http.Request) error {
	return changeFile(w, r, func(req *pb.FileRequest) (agentlink.Outcome, error) {
		return g.service.Delete(r.Context(), req)
	})
}

type fileChange func(*pb.FileRequest) (agentlink.Outcome, error)

func changeFile(w http.ResponseWriter, r *http.Request, change fileChange) error {
	req, err := fileInQuery(r)
	if err != nil {
		return err
	}
	outcome, err := change(req)
	if err != nil {
		return err
	}
	return writeJSON(w, succeeded(outcome))
}
