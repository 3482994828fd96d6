// Package e2e tests the built commands as their users run them: in separate
// processes, with real mounts and sockets.
package e2e
