// Package gatewayv1 is the Go form of gateway.proto: the messages, and a Connect
// client and handler. After changing that file, install protoc with its standard
// imports (Debian: protobuf-compiler, libprotobuf-dev) and run `go generate ./api/...`.
package gatewayv1

//go:generate go build -o ../../.tools/ google.golang.org/protobuf/cmd/protoc-gen-go connectrpc.com/connect/cmd/protoc-gen-connect-go
//go:generate protoc -I.. --plugin=../../.tools/protoc-gen-go --plugin=../../.tools/protoc-gen-connect-go --go_out=paths=source_relative:.. --connect-go_out=paths=source_relative,simple,package_suffix=:.. gatewayv1/gateway.proto
