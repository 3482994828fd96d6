//go:build linux

package gateway

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/towline-dev/towline/api/gatewayv1"
)

// wantReleased checks for every line of a list from release e870b1a.
func wantReleased(t *testing.T, name string, present []string) {
	t.Helper()
	list, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		if !slices.Contains(present, strings.TrimSpace(line)) {
			t.Errorf("this was released, and is gone or changed: %s", line)
		}
	}
}

func TestReleasedRoutesRemain(t *testing.T) {
	wantReleased(t, "released-routes.txt", start(t, withoutHost).routes)
}

// REST bodies are these messages too, under the same names.
func TestReleasedMethodsAndFieldsRemain(t *testing.T) {
	var present []string
	service := pb.File_gatewayv1_gateway_proto.Services().ByName("Gateway")
	streams := map[bool]string{true: "stream "}
	for i := range service.Methods().Len() {
		m := service.Methods().Get(i)
		present = append(present, fmt.Sprintf("/%s/%s(%s%s) %s%s", service.FullName(), m.Name(),
			streams[m.IsStreamingClient()], m.Input().Name(), streams[m.IsStreamingServer()], m.Output().Name()))
	}
	messages := pb.File_gatewayv1_gateway_proto.Messages()
	for i := range messages.Len() {
		message := messages.Get(i)
		for j := range message.Fields().Len() {
			f := message.Fields().Get(j)
			present = append(present,
				fmt.Sprintf("%s.%s = %d, %s, JSON %s", message.Name(), f.Name(), f.Number(), typeOf(f), f.JSONName()))
		}
	}
	wantReleased(t, "released-rpc.txt", present)
}

func typeOf(field protoreflect.FieldDescriptor) string {
	if field.IsMap() {
		return fmt.Sprintf("map<%s, %s>", typeOf(field.MapKey()), typeOf(field.MapValue()))
	}
	name := field.Kind().String()
	if field.Message() != nil {
		name = string(field.Message().Name())
	}
	if field.IsList() {
		return "repeated " + name
	}
	return name
}
