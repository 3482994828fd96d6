// Package examples runs the programs in its subdirectories against the real
// towline binary. It is a module of its own, which keeps their dependencies out
// of the library's.
package examples
