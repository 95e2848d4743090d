package main

import (
	"fmt"
	"time"

	"usher.dev/usher/libs/frameworks"
)

// durationFlag is a duration with a lower bound, which may also be written in days.
type durationFlag struct {
	value *time.Duration
	least time.Duration
}

func newDuration(value *time.Duration, initial, least time.Duration) durationFlag {
	*value = initial
	return durationFlag{value, least}
}

func (f durationFlag) String() string { return f.value.String() }
func (f durationFlag) Type() string   { return "duration" }

func (f durationFlag) Set(text string) error {
	value, err := frameworks.ParseDuration(text)
	switch {
	case err != nil:
		return err
	case value < f.least:
		return fmt.Errorf("must be at least %s", f.least)
	}
	*f.value = value
	return nil
}
