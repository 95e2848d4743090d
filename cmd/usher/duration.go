package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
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
	value, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		value = time.Duration(days) * 24 * time.Hour
	}
	switch {
	case err != nil:
		return errors.New("must be a duration such as 30s, 5m, 12h or 90d")
	case value < f.least:
		return fmt.Errorf("must be at least %s", f.least)
	}
	*f.value = value
	return nil
}
