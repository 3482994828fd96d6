// Package delta stores changes that have not reached the folder.
//
// A Delta maps each changed path to an [Entry]. Content lives in numbered files,
// and the map in a journal, so no name that an agent can choose means anything
// to the store. Each [Delta.Set] is one line of the journal, and survives a kill
// whole or not at all. A set-aside group is a Delta too.
//
// Each changed path also has its [Author]s. While one of them is unfinished, the delta
// keeps what the path held before, so that one author's work can be rolled back while
// others go on.
//
// The caller serialises changes, and keeps readers out during them.
package delta
