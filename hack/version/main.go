// Version prints the version that Go gives this checkout, when run with -buildvcs=true.
package main

import (
	"fmt"

	"usher.dev/usher/libs/version"
)

func main() { fmt.Println(version.String()) }
