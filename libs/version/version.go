// Package version says which Usher this program is.
package version

import (
	"runtime/debug"
	"strings"
)

// Unknown is the version of a program that was built with neither a stamp nor Git's help, as a test is.
// It is a valid semantic version, but its order among the others means nothing.
const Unknown = "v0.0.0-unknown"

// stamp is set by the linker for a release: see hack/build-static.
var stamp string

// String returns a semantic version with a leading v: the release's, or else the one that Go worked
// out from Git. That is a tag or a pseudo-version, with +dirty if there were uncommitted changes.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return Unknown
}
