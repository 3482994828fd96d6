// Package daemon shares a folder with an agent. It takes requests, runs each
// once in a guarded workspace or its sandbox, and reports what happens as events.
//
// A program that embeds it calls [Init] first in main, then [Start], and then
// [Daemon.Listen] to serve a pairing or [Daemon.Do] to send requests itself.
// Package local does the latter for an agentlink client.
package daemon
