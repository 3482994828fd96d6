// Command towline-fuse-plugin is a Kubernetes device plugin that offers /dev/fuse as the resource towline.dev/fuse.
// A plugin is the only way for an unprivileged pod to open a device: a hostPath shows the file, but the pod's
// cgroup still refuses it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	pluginDir  = "/var/lib/kubelet/device-plugins"
	socketName = "towline-fuse.sock"
	resource   = "towline.dev/fuse"
	device     = "/dev/fuse"
	// The kubelet gives a device to one container only, so the one device is offered this many times.
	shares = 256
)

// The API's few messages are built from their field numbers in k8s.io/kubelet's deviceplugin/v1beta1/api.proto,
// and travel as the unknown fields of an empty message. That keeps Kubernetes out of go.mod.
type (
	request  = connect.Request[emptypb.Empty]
	response = connect.Response[emptypb.Empty]
)

func main() {
	for {
		if err := serve(); err != nil {
			log.Fatal(err)
		}
	}
}

// serve offers the device until the kubelet removes the socket, which is how it asks plugins to register again.
func serve() error {
	socket := filepath.Join(pluginDir, socketName)
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: routes(), Protocols: plainHTTP2()}
	defer func() { _ = server.Close() }()
	go func() { _ = server.Serve(listener) }()

	registered := false
	for ; ; time.Sleep(time.Second) {
		if _, err := os.Stat(socket); err != nil {
			return nil
		}
		if registered {
			continue
		}
		if err := register(); err != nil {
			log.Printf("waiting for the kubelet: %v", err)
			continue
		}
		registered = true
		log.Printf("offering %s as %s", device, resource)
	}
}

func register() error {
	transport := &http.Transport{
		Protocols: plainHTTP2(),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(pluginDir, "kubelet.sock"))
		},
	}
	defer transport.CloseIdleConnections()
	client := connect.NewClient[emptypb.Empty, emptypb.Empty](
		&http.Client{Transport: transport, Timeout: 30 * time.Second},
		"http://kubelet/v1beta1.Registration/Register", connect.WithGRPC())
	registration := message(field(1, "v1beta1") + field(2, socketName) + field(3, resource))
	if _, err := client.CallUnary(context.Background(), connect.NewRequest(registration)); err != nil {
		return fmt.Errorf("register: %w", err)
	}
	return nil
}

func routes() http.Handler {
	const service = "/v1beta1.DevicePlugin/"
	deviceSpec := field(1, device) + field(2, device) + field(3, "rw")
	// The kubelet allocates for one container at a time, and each gets the same.
	answers := map[string]string{"GetDevicePluginOptions": "", "Allocate": field(1, field(3, deviceSpec))}

	mux := http.NewServeMux()
	for method, fields := range answers {
		answer := func(context.Context, *request) (*response, error) {
			return connect.NewResponse(message(fields)), nil
		}
		mux.Handle(service+method, connect.NewUnaryHandler(service+method, answer))
	}
	mux.Handle(service+"ListAndWatch", connect.NewServerStreamHandler(service+"ListAndWatch", listAndWatch))
	return mux
}

func listAndWatch(ctx context.Context, _ *request, stream *connect.ServerStream[emptypb.Empty]) error {
	devices := ""
	for id := range shares {
		devices += field(1, field(1, strconv.Itoa(id))+field(2, "Healthy"))
	}
	if err := stream.Send(message(devices)); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// field encodes a string or a nested message.
func field(number protowire.Number, value string) string {
	tag := protowire.AppendTag(nil, number, protowire.BytesType)
	return string(protowire.AppendString(tag, value))
}

func message(fields string) *emptypb.Empty {
	m := &emptypb.Empty{}
	m.ProtoReflect().SetUnknown([]byte(fields))
	return m
}

func plainHTTP2() *http.Protocols {
	protocols := &http.Protocols{}
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}
