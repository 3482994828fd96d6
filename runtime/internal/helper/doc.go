// Package helper is the first process of a sandbox, and the client that talks to it.
//
// The helper starts processes, signals them and opens sockets inside the sandbox.
// It carries no data: pipes, terminals and sockets cross its connection as
// descriptors. It holds no secret and no privilege, so a command that subverted
// it would gain nothing, and the client checks what it sends.
//
// Both ends are always the same binary, so the messages need no version.
package helper
