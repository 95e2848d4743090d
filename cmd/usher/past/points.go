package past

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // an image may have no zone files

	"usher.dev/usher/libs/replay"
)

const clockLayout = time.DateTime + " MST"

// zone is the value of --tz.
type zone struct{ *time.Location }

func (z *zone) Type() string { return "zone" }

func (z *zone) Set(name string) error {
	location, err := time.LoadLocation(name)
	if err != nil {
		return errors.New("must be UTC, Local or a name such as Europe/Prague")
	}
	z.Location = location
	return nil
}

// clock shows a time as parsePoint reads it.
func (z zone) clock(t time.Time) string { return t.In(z.Location).Format(clockLayout) }

// name says which zone this is at a time. The machine's own has no name but its abbreviation.
func (z zone) name(at time.Time) string {
	if z.Location == time.Local {
		return at.Local().Format("MST")
	}
	return z.String()
}

func (z zone) parseSpan(from, to string, now time.Time) (span replay.Span, err error) {
	if from == "start" {
		from = ""
	}
	if span.From, err = z.parsePoint("--from", from, now); err != nil {
		return span, err
	}
	if span.To, err = z.parsePoint("--to", to, now); err != nil {
		return span, err
	}
	switch begin, end := span.From, span.To; {
	case end.Sequence > 0 && begin.Sequence > end.Sequence:
		return span, fmt.Errorf("--from %d is after --to %d", begin.Sequence, end.Sequence)
	case !end.Time.IsZero() && !begin.Time.Before(end.Time):
		return span, fmt.Errorf("--from (%s) must be before --to (%s), which is the first moment that is left out", z.clock(begin.Time), z.clock(end.Time))
	}
	return span, nil
}

// parsePoint returns the zero Point for no text.
func (z zone) parsePoint(flag, text string, now time.Time) (replay.Point, error) {
	if text = strings.TrimSpace(text); text == "" {
		return replay.Point{}, nil
	}
	if sequence, err := strconv.ParseUint(text, 10, 63); err == nil {
		if sequence == 0 {
			return replay.Point{}, fmt.Errorf("%s 0: records are counted from 1", flag)
		}
		return replay.Point{Sequence: sequence}, nil
	}
	at, err := z.parseTime(text, now.In(z.Location))
	if err == nil && at.Year() < 1970 {
		err = errors.New("it is before 1970")
	}
	if err != nil {
		return replay.Point{}, fmt.Errorf("%s %q: %w", flag, text, err)
	}
	return replay.Point{Time: at}, nil
}

// age is as in 7d, 2w, 1d12h or "90m ago". Its days are of 24 hours.
var age = regexp.MustCompile(`^-?(?:(\d{1,4})w)?(?:(\d{1,4})d)?(\d[\d.hms]*)?(?: ago)?$`)

func (z zone) parseTime(text string, now time.Time) (time.Time, error) {
	midnight := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, z.Location)
	switch strings.ToLower(text) {
	case "now":
		return now, nil
	case "today":
		return midnight, nil
	case "yesterday":
		return midnight.AddDate(0, 0, -1), nil
	}
	if parts := age.FindStringSubmatch(text); parts != nil && parts[1]+parts[2]+parts[3] != "" {
		weeks, _ := strconv.Atoi(parts[1])
		days, _ := strconv.Atoi(parts[2])
		if rest, err := time.ParseDuration("0s" + parts[3]); err == nil {
			return now.Add(-time.Duration(7*weeks+days) * 24 * time.Hour).Add(-rest), nil
		}
	}
	return z.parseDate(strings.ToUpper(text))
}

var (
	dateAndTime = regexp.MustCompile(`^(\d+-\d+-\d+)T`)
	dateLayouts = []string{"2006-1", "2006-1-2", "2006-1-2 15:04", "2006-1-2 15:04:05"}
	zoneLayouts = []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07", " MST"}
)

func (z zone) parseDate(text string) (time.Time, error) {
	text = dateAndTime.ReplaceAllString(text, "$1 ")
	for i, date := range dateLayouts {
		for _, suffix := range zoneLayouts {
			at, err := time.ParseInLocation(date+suffix, text, z.Location)
			if problem, ok := errors.AsType[*time.ParseError](err); ok && strings.HasSuffix(problem.Message, "out of range") && suffix == "" && i > 0 {
				return at, errors.New(strings.TrimPrefix(problem.Message, ": "))
			}
			switch name, _ := at.Zone(); {
			case err != nil, i < 2 && suffix != "" && suffix != " MST": // 2026-03-01 is not March at UTC-01
			case suffix == " MST" && at.Location() != z.Location && name != "UTC" && name != "GMT":
				// Go would take an abbreviation that it does not know for UTC.
				return at, fmt.Errorf("%s is not a name of the time zone in use: give an offset such as +01:00, or set --tz", name)
			default:
				return at, nil
			}
		}
	}
	return time.Time{}, errors.New(`write a date (2026-03-01), a month (2026-03), a time ("2026-03-01 14:30" or RFC 3339), an age (7d, 12h) or a record's sequence`)
}
