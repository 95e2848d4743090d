// Package queuesync holds the SQL of the schema of that name. A file that has been
// released never changes: a change is a new file, with the next number.
package queuesync

import "embed"

// Migrations are in goose's format.
//
//go:embed *.sql
var Migrations embed.FS

// Version is the number of the last.
const Version = 1
