//go:build linux

package gateway

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/auth"
)

func TestUnknownFieldsAreNamedOrOnRequestRefused(t *testing.T) {
	alice := start(t).as("alice", auth.User).with("Content-Type", jsonType)
	strict := alice.with("Prefer", `wait=5, Handling="strict"`)
	id := alice.acquire(nil)
	command := object{"sandbox_id": id, "command": "touch ran", "dry run\n": true}
	cases := []struct {
		route string
		body  any
	}{
		{"POST execute", command},
		{"POST " + pb.GatewayExecuteProcedure, command},
		{"POST " + pb.GatewayAcquireProcedure, object{"dry run\n": true}},
		{file("PUT", id, "written&dry+run%0A=true"), "text"},
		{"POST sandbox/release", object{"sandbox_id": id, "dry run\n": true}},
	}
	for _, c := range cases {
		a := strict.send(c.route, c.body)
		if a.status != 400 || !strings.Contains(a.text("message"), `"dry run\n"`) {
			t.Errorf("strict %s: status %d, %s", c.route, a.status, a.body)
		}
	}
	strict.ok("GET sandbox/stats", nil).want(t, "total", "1")
	listed := strict.ok("POST execute", object{"sandboxId": id, "command": "ls", "stream": false})
	listed.want(t, "stdout", "")
	if applied := listed.header.Get("Preference-Applied"); applied != strictHandling {
		t.Errorf("the preference applied is %q", applied)
	}

	for _, c := range cases {
		if ignored := alice.ok(c.route, c.body).header.Get(ignoredHeader); ignored != "dry+run%0A" {
			t.Errorf("%s says that it ignored %q", c.route, ignored)
		}
	}
}

func TestFieldsOfANewerProtoAreRefused(t *testing.T) {
	alice := start(t).as("alice", auth.User)
	newer := protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1)
	a := alice.with("Content-Type", "application/proto").send("POST "+pb.GatewayAcquireProcedure, newer)
	if a.status != 400 || !strings.Contains(a.text("message"), "upgrade the gateway") {
		t.Errorf("status %d, %q", a.status, a.body)
	}
	alice.ok("GET sandbox/stats", nil).want(t, "total", "0")

	id := alice.acquire(nil)
	chunk := &pb.FileChunk{File: &pb.FileRequest{SandboxId: id, Path: "written"}}
	chunk.File.ProtoReflect().SetUnknown(newer)
	message, _ := proto.Marshal(chunk)
	envelope := append([]byte{0, 0, 0, 0, byte(len(message))}, message...)
	a = alice.with("Content-Type", "application/connect+proto").send("POST "+pb.GatewayWriteFileProcedure, envelope)
	if !strings.Contains(string(a.body), "invalid_argument") {
		t.Errorf("a newer field within another: %q", a.body)
	}
	alice.run(id, "ls").want(t, "stdout", "")
}
