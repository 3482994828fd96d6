// Package agentlink lets an agent's server work in a folder on someone else's
// machine, through the Towline daemon that runs there.
//
// Start with [Connect] and the pairing that `towline up` prints. A server with
// many users holds their sessions in one [Hub], which shares sockets and the
// project's message quota among them. [NewClient] needs no network.
//
// Every call takes a context and never outlives it. Until then a call waits
// through lost messages, reconnects and a sleeping laptop, and a request with
// effects runs once. If a crash leaves its outcome unknown, the error matches
// [protocol.Interrupted]. Failures match the standard errors too, so
// errors.Is(err, fs.ErrNotExist) works as it does with package os.
package agentlink
