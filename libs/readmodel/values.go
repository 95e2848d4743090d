package readmodel

import (
	"encoding/json"
	"strings"
	"time"
)

// maxText is less than a third of what Postgres can index, and more than any name.
const maxText = 800

// Text returns text as Postgres takes it. One row that it refused would stop a read model for good.
func Text(text string) string {
	if len(text) > maxText {
		text = strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return strings.ReplaceAll(text, "\x00", "\uFFFD")
}

// withoutNUL steps over each escaped backslash, after which "u0000" is plain text.
var withoutNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`)

// JSON is a value for a jsonb column with no index. Its strings are kept whole, but for NUL.
type JSON[T any] struct{ Value T }

// MarshalJSON is called by pgx.
func (j JSON[T]) MarshalJSON() ([]byte, error) {
	data, err := json.Marshal(j.Value)
	return []byte(withoutNUL.Replace(string(data))), err
}

// Time returns a time as Postgres keeps it.
func Time(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

// Latest returns the last instant that is stored as t.
func Latest(t time.Time) time.Time { return t.Add(time.Microsecond - 1) }
