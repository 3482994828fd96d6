//go:build linux

package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestTheManualsExamples(t *testing.T) {
	testenv.Need(t, "curl", "jq", "tar", "python3")
	manual, err := os.ReadFile("../../docs/gateway.md")
	must(t, err)
	var blocks []string
	for _, found := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllSubmatch(manual, -1) {
		blocks = append(blocks, string(found[1]))
	}
	if len(blocks) != 9 {
		t.Fatalf("the manual has %d blocks of code, and this test knows 9", len(blocks))
	}
	token, hosted, attached, work, output := blocks[1], blocks[2], blocks[3], blocks[4], blocks[5]
	tool, snapshots, archives := blocks[6], blocks[7], blocks[8]

	owner, allow := startOwner(t)
	s := launch(t, t.TempDir(), allow)
	for script, want := range map[string]string{
		token + hosted + work:      output,
		token + attached + work:    output,
		token + attached + tool:    "hello\n[exit code 0]\n",
		token + hosted + snapshots: "idle\ntests pass\n{\"ok\":true}\n",
		token + "mkdir project; echo hello > project/file\n" + archives: "agent-safe\n",
	} {
		shell := exec.CommandContext(localtest.Patient(t), "bash", "-euo", "pipefail", "-c", script)
		shell.Dir = t.TempDir()
		shell.Env = append(os.Environ(), "GATEWAY="+s.url, "TOWLINE_ADMIN_KEY="+adminKey, "TOWLINE_PAIRING="+owner.Pairing, "no_proxy=127.0.0.1")
		if got, err := shell.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("%s\ngave %v:\n%s", script, err, got)
		}
	}
	if got := owner.Host("name.txt"); got != "world" {
		t.Errorf("the owner's file holds %q", got)
	}
}

// stream sends all of in, and returns all that comes back.
func stream[Out any](s *server, ctx context.Context, procedure string, in ...any) (out []*Out) {
	s.t.Helper()
	call, err := s.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, procedure)
	must(s.t, err)
	for _, message := range in {
		must(s.t, call.SendMsg(message))
	}
	must(s.t, call.CloseSend())
	for {
		next := new(Out)
		if err := call.RecvMsg(next); err == io.EOF {
			return out
		} else if err != nil {
			s.t.Fatal(err)
		}
		out = append(out, next)
	}
}

func joined(chunks []*pb.Chunk) (data []byte) {
	for _, chunk := range chunks {
		data = append(data, chunk.Data...)
	}
	return data
}

func TestGRPCClient(t *testing.T) {
	owner, allow := startOwner(t)
	s := launch(t, t.TempDir(), allow)
	alice := bearing(t, s.token("alice"))
	wantStatus := func(ctx context.Context, id string, code codes.Code, protocolCode string) {
		t.Helper()
		var trailer metadata.MD
		err := s.Invoke(ctx, pb.GatewayExecuteProcedure, &pb.ExecuteRequest{SandboxId: id, Command: "true"}, new(pb.Execution), grpc.Trailer(&trailer))
		if status.Code(err) != code || !slices.Equal(trailer.Get("towline-error"), []string{protocolCode}) {
			t.Errorf("got %v with %v, want %v", err, trailer, code)
		}
	}
	for kind, pairing := range map[string]string{"hosted": "", "attached": owner.Pairing} {
		id := s.acquire(alice, pairing)
		session := &pb.SessionRequest{SandboxId: id}
		if got := invoke[pb.Session](s, alice, pb.GatewayGetSessionProcedure, session); got.Kind != kind || got.UserId != "alice" {
			t.Errorf("the %s session is %v", kind, got)
		}
		for range 2 {
			s.wantOutput(metadata.AppendToOutgoingContext(alice, "idempotency-key", "once"), id, `echo >> $'\377'; wc -l < $'\377'`, "1\n")
		}
		events := stream[pb.ExecuteEvent](s, alice, pb.GatewayExecuteStreamProcedure, &pb.ExecuteRequest{SandboxId: id, Language: "bash", Code: "printf e >&2; exit 3"})
		if len(events) != 2 || string(events[0].GetStderr()) != "e" || events[1].GetResult().GetExitCode() != 3 {
			t.Errorf("the events are %v", events)
		}

		part, target := bytes.Repeat([]byte("\xfe\x00data"), 500_000), &pb.FileRequest{SandboxId: id, Path: "large"}
		stream[pb.Effects](s, alice, pb.GatewayWriteFileProcedure, &pb.FileChunk{File: target, Data: part}, &pb.FileChunk{Data: part})
		if got := joined(stream[pb.Chunk](s, alice, pb.GatewayReadFileProcedure, target)); !bytes.Equal(got, slices.Concat(part, part)) {
			t.Errorf("read %d other bytes", len(got))
		}
		invoke[pb.Effects](s, alice, pb.GatewayDeleteFileProcedure, target)
		if got := invoke[pb.Entries](s, alice, pb.GatewayListFilesProcedure, &pb.FileRequest{SandboxId: id}); len(got.Entries) != 1 {
			t.Errorf("the entries are %v", got)
		}
		hello := invoke[pb.CallResult](s, alice, pb.GatewayCallProcedure, &pb.CallRequest{SandboxId: id, RequestJson: `{"type":"hello"}`})
		if !strings.Contains(hello.ResultJson, `"runtime":"bwrap"`) {
			t.Errorf("hello gave %v", hello)
		}
		if kind == "hosted" {
			archive := joined(stream[pb.Chunk](s, alice, pb.GatewayExportSessionProcedure, session))
			imported := stream[pb.Session](s, alice, pb.GatewayImportSessionProcedure, &pb.Chunk{Data: archive[:10]}, &pb.Chunk{Data: archive[10:]})
			s.wantOutput(alice, imported[0].Id, "cat *", "\n")
			if got := stream[pb.Codebase](s, alice, pb.GatewayCreateCodebaseProcedure, &pb.CodebaseChunk{Name: "n", Data: archive})[0]; got.Name != "n" || got.Files != 2 {
				t.Errorf("the codebase is %v", got)
			}
		}

		wantStatus(bearing(t, "forged"), id, codes.Unauthenticated, "permission_denied")
		wantStatus(bearing(t, s.token("bob")), id, codes.NotFound, "not_found")
		invoke[pb.Done](s, alice, pb.GatewayReleaseProcedure, session)
		wantStatus(alice, id, codes.NotFound, "not_found")
	}
}
