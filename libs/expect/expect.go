// Package expect has the comparisons that tests share. Those that return an error suit a loop that waits for them to hold.
package expect

import (
	"fmt"
	"strings"
	"testing"
)

// Is returns an error unless got is want.
func Is[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// Says returns an error unless text has all of the parts.
func Says(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("there is no %q in: %s", part, text)
		}
	}
	return nil
}

// Error fails the test unless there is an error, and it has all of the parts.
func Error(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil || Says(err.Error(), parts...) != nil {
		t.Errorf("got %v, want an error with %q", err, parts)
	}
}
