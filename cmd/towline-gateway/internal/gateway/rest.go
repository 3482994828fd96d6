package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/items"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/service"
	"github.com/towline-dev/towline/protocol"
)

const jsonType = "application/json"

// handler serves a route. It returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (g *Gateway) route(pattern string, who audience, serve handler) {
	g.routes = append(g.routes, pattern)
	g.handle(pattern, who, serve, g.writeError)
}

func (g *Gateway) addREST() {
	s := g.service
	g.route("POST /api/v1/auth/token", adminKeyOnly, unary(strictBody[pb.TokenRequest], s.IssueToken))
	for pattern, serve := range map[string]handler{
		"POST sandbox/acquire": unary(strictBody[pb.AcquireRequest], s.Acquire),
		"POST sandbox/release": unary(sessionInBody, s.Release),
		"GET sandbox/stats":    unary(nothing[pb.StatsRequest], s.GetStats),

		"POST pairings": unary(strictBody[pb.PairingRequest], s.MintPairing),

		"GET sessions":              unary(nothing[pb.ListRequest], s.ListSessions),
		"POST sessions":             unary(strictBody[pb.AcquireRequest], s.Acquire),
		"POST sessions/import":      unary(rawBody, s.Import),
		"GET sessions/{id}":         unary(sessionInPath, s.GetSession),
		"DELETE sessions/{id}":      unary(sessionInPath, s.Release),
		"POST sessions/{id}/pause":  unary(sessionInPath, s.PauseSession),
		"POST sessions/{id}/resume": unary(sessionInPath, s.ResumeSession),
		"GET sessions/{id}/export":  g.export,
		"POST sessions/{id}/call":   g.call,

		"POST execute": g.execute,
		"GET files":    g.readFile,
		"PUT files":    g.writeFile,
		"DELETE files": g.deleteFile,

		"GET codebases":         unary(nothing[pb.ListRequest], s.ListCodebases),
		"POST codebases":        g.addCodebase,
		"GET codebases/{id}":    unary(codebaseInPath, s.GetCodebase),
		"DELETE codebases/{id}": unary(codebaseInPath, s.DeleteCodebase),

		"POST sessions/{id}/snapshots": unary(snapshotToTake, s.TakeSnapshot),
		"GET sessions/{id}/snapshots":  unary(snapshotsInPath, s.ListSnapshots),
		"POST sessions/{id}/restore":   unary(snapshotToRestore, s.RestoreSnapshot),
		"GET snapshots":                unary(snapshotsInPath, s.ListSnapshots),
		"GET snapshots/{id}":           unary(snapshotInPath, s.GetSnapshot),
		"DELETE snapshots/{id}":        unary(snapshotInPath, s.DeleteSnapshot),
	} {
		g.route(strings.Replace(pattern, " ", " /api/v1/", 1), tokenHolders, serve)
	}
}

// unary serves an operation whose result is a message, under the .proto's own field names.
func unary[In any, Out proto.Message](
	read func(*http.Request) (In, error), operation func(context.Context, In) (Out, error),
) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		in, err := read(r)
		if err != nil {
			return err
		}
		out, err := operation(r.Context(), in)
		if err != nil {
			return err
		}
		return writeMessage(w, out)
	}
}

func writeMessage(w http.ResponseWriter, message proto.Message) error {
	data, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return err
	}
	return writeJSON(w, json.RawMessage(data))
}

func writeJSON(w http.ResponseWriter, value any) error {
	data, err := encodeLine(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(data) // a caller who has gone cannot be told
	return nil
}

func encodeLine(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

func nothing[T any](*http.Request) (*T, error) { return new(T), nil }

func rawBody(r *http.Request) (io.Reader, error) { return r.Body, nil }

func sessionInPath(r *http.Request) (*pb.SessionRequest, error) {
	return &pb.SessionRequest{SandboxId: r.PathValue("id")}, nil
}

func codebaseInPath(r *http.Request) (*pb.CodebaseRequest, error) {
	return &pb.CodebaseRequest{CodebaseId: r.PathValue("id")}, nil
}

func sessionInBody(r *http.Request) (*pb.SessionRequest, error) {
	req := new(pb.SessionRequest)
	_, err := lenientBody(r, req)
	return req, err
}

// strictBody refuses unknown fields, where a misspelt "rules" or "role" would
// silently grant more than was meant.
func strictBody[T any, P interface {
	*T
	proto.Message
}](r *http.Request) (P, error) {
	req := P(new(T))
	_, err := decodeBody(r, req, false)
	return req, err
}

// lenientBody leaves unknown fields to the caller's preference. The handler reads those named in also.
func lenientBody(r *http.Request, into proto.Message, also ...string) ([]byte, error) {
	data, err := decodeBody(r, into, true)
	if err != nil {
		return nil, err
	}
	return data, unknownFieldsOf(r.Context()).checkJSON(data, into.ProtoReflect(), also...)
}

// readBody reads JSON whatever the Content-Type says, since curl -d says otherwise.
func readBody(r *http.Request) ([]byte, error) {
	if r.ContentLength > protocol.MaxMessage {
		return nil, bodyTooLarge(protocol.MaxMessage)
	}
	bounded := &boundedBody{ReadCloser: r.Body, limit: protocol.MaxMessage}
	data, err := io.ReadAll(countedBody{bounded, accountOf(r.Context())})
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// decodeBody takes an empty body for an empty object.
func decodeBody(r *http.Request, into proto.Message, lenient bool) ([]byte, error) {
	data, err := readBody(r)
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return nil, err
	}
	if err := items.CheckJSON(data); err != nil {
		return nil, err
	}
	options := protojson.UnmarshalOptions{DiscardUnknown: lenient}
	if err := options.Unmarshal(data, into); err != nil {
		problem := strings.TrimLeftFunc(strings.TrimPrefix(err.Error(), "proto:"), unicode.IsSpace)
		return nil, protocol.Errorf(protocol.BadRequest,
			"the body is not the JSON object that /openapi.yaml describes: %.200s", problem)
	}
	return data, nil
}

func (g *Gateway) call(w http.ResponseWriter, r *http.Request) error {
	request, err := readBody(r)
	if err != nil {
		return err
	}
	result, err := pass(r.Context(), g.service, r.PathValue("id"), request)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(append(result, '\n'))
	return nil
}

// pass sends a request of the protocol and returns its result as JSON. The result
// counts against the buffers for as long as the caller takes to receive it.
func pass(ctx context.Context, s *service.Service, id string, request []byte) ([]byte, error) {
	memory := accountOf(ctx)
	answer, err := s.Pass(ctx, id, request, memory.take)
	if err != nil {
		return nil, err
	}
	data, err := answer.Result.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if answer.OnlyRead {
		return data, memory.take(len(data))
	}
	// The caller must learn what the request did, room or not.
	memory.set(memory.held + int64(len(data)))
	return data, nil
}

func (g *Gateway) export(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	archive, err := g.service.Export(r.Context(), &pb.SessionRequest{SandboxId: id})
	if err != nil {
		return err
	}
	defer archive.Close()
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Content-Disposition", `attachment; filename="`+id+`.tar.gz"`)
	r.Header.Del("Range") // no two exports are the same bytes
	http.ServeContent(w, r, "", time.Time{}, archive)
	return nil
}

func (g *Gateway) addCodebase(w http.ResponseWriter, r *http.Request) error {
	added, err := g.service.AddCodebase(r.Context(), r.URL.Query().Get("name"), r.Body)
	if err != nil {
		return err
	}
	return writeMessage(w, added)
}
