//go:build linux

// Package overlay gives the old names of packages tree and nodes.
package overlay

import (
	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

type (
	Tx          = tree.Tx
	View        = tree.View
	Found       = tree.Found
	Config      = tree.Config
	Case        = tree.Case
	Conventions = tree.Conventions
	Mount       = nodes.Cache
	Attr        = nodes.Attr
)

const (
	MindsCase     = tree.MindsCase
	MayIgnoreCase = tree.MayIgnoreCase
	IgnoresCase   = tree.IgnoresCase
	RootID        = nodes.RootID
)

var (
	IsDir      = tree.IsDir
	IsRegular  = tree.IsRegular
	PathError  = tree.PathError
	Check      = tree.Check
	ErrOutside = tree.ErrOutside
)
