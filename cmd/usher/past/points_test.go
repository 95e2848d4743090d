package past

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestPointsAreReadAsPeopleTypeThem(t *testing.T) {
	var prague zone
	if err := prague.Set("Europe/Prague"); err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, time.March, 30, 10, 0, 0, 0, time.UTC) // the day after summer time began
	for text, want := range map[string]string{
		"4711":                         "record 4711",
		"2026-03":                      "2026-02-28T23:00:00Z",
		"2026-04":                      "2026-03-31T22:00:00Z",
		" 2026-03-01 ":                 "2026-02-28T23:00:00Z",
		"2026-3-1":                     "2026-02-28T23:00:00Z",
		"2026-03-01 UTC":               "2026-03-01T00:00:00Z",
		"2026-03-01 9:30":              "2026-03-01T08:30:00Z",
		"2026-03-01T09:30":             "2026-03-01T08:30:00Z",
		"2026-03-01t09:30:15z":         "2026-03-01T09:30:15Z",
		"2026-03-01T09:30:15.25-05:00": "2026-03-01T14:30:15.25Z",
		"2026-03-01 09:30:15+00":       "2026-03-01T09:30:15Z",
		"2026-03-01 09:30:15 +0530":    "2026-03-01T04:00:15Z",
		"2026-03-01 09:30:15 CET":      "2026-03-01T08:30:15Z",
		"2026-10-25 02:30:00 CEST":     "2026-10-25T00:30:00Z",
		"2026-10-25 02:30:00 CET":      "2026-10-25T01:30:00Z",
		"now":                          "2026-03-30T10:00:00Z",
		"Today":                        "2026-03-29T22:00:00Z",
		"yesterday":                    "2026-03-28T23:00:00Z",
		"7d":                           "2026-03-23T10:00:00Z",
		"-2w":                          "2026-03-16T10:00:00Z",
		"1d12h":                        "2026-03-28T22:00:00Z",
		"90m ago":                      "2026-03-30T08:30:00Z",

		"0":                       "counted from 1",
		"01/03/2026":              "write a date",
		"2026-02-30":              "day out of range",
		"2026-13-01":              "month out of range",
		"2026-03-01 09:30:15 PST": "PST is not a name of the time zone in use",
		"2026-03-01 09:30 GMT+3":  "GMT+3 is not a name of the time zone in use",
		"7 days":                  "write a date",
		"1M":                      "write a date",
		"0001-01-01":              "before 1970",
	} {
		point, err := prague.parsePoint("--at", text, now)
		got := point.Time.UTC().Format(time.RFC3339Nano)
		if err != nil {
			got = err.Error()
		} else if point.Sequence > 0 {
			got = fmt.Sprint("record ", point.Sequence)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}
