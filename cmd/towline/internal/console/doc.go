// Package console serves the owner's page: a live timeline, approvals, changes to
// review, and the folder's files by level. docs/console.md describes its use.
//
// [Listen] takes the port, [Console.Record] hears the daemon's events, and
// [Console.Serve] begins to answer.
//
// Every address starts with a token that is new at each start. There is no cookie,
// since a browser would also send it to the agent's previews on other ports. All
// of the agent's text is escaped here, and the page only ever sets it as text.
package console
