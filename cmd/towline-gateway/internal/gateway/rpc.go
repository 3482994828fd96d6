package gateway

import (
	"context"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/towline-dev/towline/agentlink"
	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/service"
	"github.com/towline-dev/towline/protocol"
)

func (g *Gateway) addRPC() {
	shared := g.procedures()
	serve := func(w http.ResponseWriter, r *http.Request) error {
		memory := accountOf(r.Context())
		r.Body = rpcBody{countedBody{r.Body, memory}, g}
		procedures := shared
		if mayBeCompressed(r) || mayBeJSON(r) {
			// Connect tells a decompressor or a codec nothing of the request, so this one needs its own.
			procedures = g.procedures(g.countedGzip(memory), jsonCodecs(unknownFieldsOf(r.Context())))
		}
		procedures.ServeHTTP(w, r)
		return nil
	}
	refusals := connect.NewErrorWriter()
	refuse := func(w http.ResponseWriter, r *http.Request, err error) { _ = refusals.Write(w, r, g.rpcError(err)) }
	// A route for each, since routes are the labels of the metrics.
	for _, method := range rpcMethods() {
		who := tokenHolders
		if procedureOf(method) == pb.GatewayIssueTokenProcedure {
			who = adminKeyOnly
		}
		g.handle("POST "+procedureOf(method), who, serve, refuse)
	}
}

// rpcMethods lists the methods of every service.
func rpcMethods() (all []protoreflect.MethodDescriptor) {
	services := pb.File_gatewayv1_gateway_proto.Services()
	for i := range services.Len() {
		methods := services.Get(i).Methods()
		for j := range methods.Len() {
			all = append(all, methods.Get(j))
		}
	}
	return all
}

func procedureOf(method protoreflect.MethodDescriptor) string {
	return "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
}

func (g *Gateway) procedures(more ...connect.HandlerOption) http.Handler {
	options := connect.WithHandlerOptions(
		connect.WithReadMaxBytes(protocol.MaxMessage),
		connect.WithInterceptors(errorCodes{g}),
		binaryCodec(),
		connect.WithHandlerOptions(more...),
	)
	procedures := http.NewServeMux()
	procedures.Handle(pb.NewGatewayHandler(rpc{g.service}, options))
	procedures.Handle(pb.NewPairingsHandler(g.service, options))
	procedures.Handle(pb.NewSnapshotsHandler(g.service, options))
	return procedures
}

// errorCodes gives every procedure's error its gRPC code.
type errorCodes struct{ *Gateway }

func (e errorCodes) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		res, err := next(ctx, req)
		return res, e.rpcError(err)
	}
}

func (e errorCodes) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return e.rpcError(next(ctx, conn))
	}
}

func (errorCodes) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// rpc adds the procedures that the service does not offer as they are.
type rpc struct{ *service.Service }

func (s rpc) Execute(ctx context.Context, req *pb.ExecuteRequest) (*pb.Execution, error) {
	return executionMessage(s.Run(ctx, req, nil))
}

func (s rpc) ExecuteStream(
	ctx context.Context, req *pb.ExecuteRequest, out *connect.ServerStream[pb.ExecuteEvent],
) error {
	result, err := executionMessage(s.Run(ctx, req, func(stream string, data []byte) error {
		if stream == "stderr" {
			return out.Send(&pb.ExecuteEvent{Event: &pb.ExecuteEvent_Stderr{Stderr: data}})
		}
		return out.Send(&pb.ExecuteEvent{Event: &pb.ExecuteEvent_Stdout{Stdout: data}})
	}))
	if err != nil {
		return err
	}
	return out.Send(&pb.ExecuteEvent{Event: &pb.ExecuteEvent_Result{Result: result}})
}

func (s rpc) Call(ctx context.Context, req *pb.CallRequest) (*pb.CallResult, error) {
	result, err := pass(ctx, s.Service, req.SandboxId, []byte(req.RequestJson))
	if err != nil {
		return nil, err
	}
	return &pb.CallResult{ResultJson: string(result)}, nil
}

func (s rpc) ReadFile(ctx context.Context, req *pb.FileRequest, out *connect.ServerStream[pb.Chunk]) error {
	return s.Read(ctx, req, func(file *agentlink.File) error { return sendChunks(out, file) })
}

func (s rpc) ListFiles(ctx context.Context, req *pb.FileRequest) (*pb.Entries, error) {
	listing, err := s.List(ctx, req)
	if err != nil {
		return nil, err
	}
	entries := &pb.Entries{Truncated: listing.Truncated}
	for _, e := range listing.Entries {
		entries.Entries = append(entries.Entries, &pb.Entry{
			Name: text(e.Name), Type: e.Type, Size: e.Size, Mode: e.Mode,
			Mtime: timestamppb.New(e.ModTime), Access: e.Access, Target: text(e.Target),
		})
	}
	return entries, nil
}

func (s rpc) WriteFile(ctx context.Context, in *connect.ClientStream[pb.FileChunk]) (*pb.Effects, error) {
	first, content := receive(ctx, in)
	if err := in.Err(); err != nil {
		return nil, err
	}
	if first.GetFile() == nil {
		return nil, protocol.Errorf(protocol.BadRequest, `the first message must have the field "file"`)
	}
	outcome, err := s.Write(ctx, first.File, content)
	return effectsMessage(outcome), err
}

func (s rpc) DeleteFile(ctx context.Context, req *pb.FileRequest) (*pb.Effects, error) {
	outcome, err := s.Delete(ctx, req)
	return effectsMessage(outcome), err
}

func (s rpc) ExportSession(ctx context.Context, req *pb.SessionRequest, out *connect.ServerStream[pb.Chunk]) error {
	archive, err := s.Export(ctx, req)
	if err != nil {
		return err
	}
	defer archive.Close()
	return sendChunks(out, archive)
}

func (s rpc) ImportSession(ctx context.Context, in *connect.ClientStream[pb.Chunk]) (*pb.Session, error) {
	_, archive := receive(ctx, in)
	return s.Import(ctx, archive)
}

func (s rpc) CreateCodebase(ctx context.Context, in *connect.ClientStream[pb.CodebaseChunk]) (*pb.Codebase, error) {
	first, archive := receive(ctx, in)
	return s.AddCodebase(ctx, first.GetName(), archive)
}

func executionMessage(exit agentlink.Exit, err error) (*pb.Execution, error) {
	if err != nil && !service.TimedOut(err) {
		return nil, err
	}
	return &pb.Execution{
		Stdout: exit.Stdout, Stderr: exit.Stderr, ExitCode: int32(exit.Code), TimedOut: err != nil,
		Truncated: exit.Truncated, Signal: exit.Signal, Exceeded: exit.Exceeded, Effects: effectsMessage(exit.Outcome),
	}, nil
}

func effectsMessage(o agentlink.Outcome) *pb.Effects {
	return &pb.Effects{
		Changes: o.Changes, Commit: o.Commit, ChangedCount: int32(o.ChangedCount), Notice: text(o.Notice),
		Changed: texts(o.Changed), Held: texts(o.Held), Conflicts: texts(o.Conflicts),
	}
}

// text makes a file's name valid UTF-8. Protobuf refuses a message with any other string.
func text(name string) string { return strings.ToValidUTF8(name, "\ufffd") }

func texts(names []string) (mended []string) {
	for _, name := range names {
		mended = append(mended, text(name))
	}
	return mended
}

// sendChunks stays well under the 4 MiB that gRPC clients accept by default.
func sendChunks(out *connect.ServerStream[pb.Chunk], r io.Reader) error {
	buffer := make([]byte, 256<<10)
	for {
		n, err := r.Read(buffer)
		if n > 0 {
			if err := out.Send(&pb.Chunk{Data: buffer[:n]}); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// receive returns a stream's first message, which may be nil, and the data of all of them.
func receive[T any, P interface {
	*T
	GetData() []byte
}](ctx context.Context, in *connect.ClientStream[T]) (first P, data io.Reader) {
	received := in.Receive()
	if received {
		first = in.Msg()
	}
	memory := accountOf(ctx)
	firstSize := memory.held
	next := func() ([]byte, error) {
		memory.set(firstSize) // the messages after the first have been consumed
		received := in.Receive()
		if received {
			return P(in.Msg()).GetData(), nil
		}
		if err := in.Err(); err != nil {
			return nil, err
		}
		return nil, io.EOF
	}
	return first, &chunkReader{rest: first.GetData(), next: next}
}

type chunkReader struct {
	rest []byte
	next func() ([]byte, error)
}

func (c *chunkReader) Read(p []byte) (n int, err error) {
	for len(c.rest) == 0 {
		c.rest, err = c.next()
		if err != nil {
			return 0, err
		}
	}
	n = copy(p, c.rest)
	c.rest = c.rest[n:]
	return n, nil
}
