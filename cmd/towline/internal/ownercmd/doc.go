// Package ownercmd holds the commands of the folder's owner. They need Linux;
// elsewhere each one says so.
package ownercmd
