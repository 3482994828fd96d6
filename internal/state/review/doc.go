// Package review works out a task's net change, as a pull request would show it. The
// terminal, the console and a model's tools all show this one model.
//
// Start at [Source.Tasks] and [Source.Open]. Opening reads only source files: what is in a
// [Fold] is read when [Source.Read] is asked for it. Every row carries the changes behind
// it, with their fingerprints, so that applying a row takes the version that was shown.
//
// All text here may be the agent's own, and must be escaped before it is shown.
package review
