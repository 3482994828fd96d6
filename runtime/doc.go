// Package runtime runs commands in a sandbox, under bubblewrap or Docker. It
// works on Linux only.
//
// [Start] builds one long-lived sandbox around a FUSE mount that the caller
// serves. [Sandbox.Exec] runs a command in it, [Sandbox.OpenShell] opens a shell
// that keeps its state, [Sandbox.Spawn] starts a background process and
// [Sandbox.Dial] reaches a port. All of them may be used concurrently.
//
// The sandbox's first process is a re-exec of the running binary, which starts
// every other. A program that uses this package must therefore call [Init] first
// in main, and a test in TestMain.
//
// Nothing ever runs outside the sandbox: where the host lacks a feature, Start
// fails with an error that names the fix, and [Check] lists such gaps. The
// sandbox ends with the process that started it, however that ends.
package runtime
