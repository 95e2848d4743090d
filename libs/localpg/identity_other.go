//go:build !linux

package localpg

// standIns is empty: only Linux can change a child's user ID and leave it able to reach root's files.
var standIns []identity
