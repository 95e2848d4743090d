package faults

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
)

// clockFormat dates the test's lines, to be matched with those of the services.
const clockFormat = "15:04:05.000"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// is returns an error, for rig.Eventually, unless got is want.
func is[T comparable](what string, got, want T) error {
	if got == want {
		return nil
	}
	return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(each T) bool { return each == one })
}

// pause sleeps, unless ctx ends first.
func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
