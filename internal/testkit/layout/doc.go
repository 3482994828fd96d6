// Package layout has only tests. They keep imports running down the floors that
// docs/architecture.md describes.
package layout
