package swf

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Reason is why a row was skipped. It completes "rows with".
type Reason string

// The reasons, in the order in which they are looked for.
const (
	TooFewColumns Reason = "fewer than 18 columns between spaces or tabs"
	NotANumber    Reason = "text where a number belongs"
	// PartOfAJob has the status 2, 3 or 4. Another row sums up the whole job.
	PartOfAJob Reason = "the status of a partial execution"
	NoSubmit   Reason = "no submit time"
	NoRuntime  Reason = "no run time"
	NoCPUs     Reason = "no CPU count"
	OutOfRange Reason = "a time or CPU count out of range"
)

// The columns that are read, counted from 0.
const (
	submitColumn    = 1
	runtimeColumn   = 3
	allocatedColumn = 4
	requestedColumn = 7
	limitColumn     = 8
	statusColumn    = 10
	userColumn      = 11
	columns         = 18
)

const (
	firstPartial, lastPartial = 2, 4
	cancelled                 = 5
)

// These keep every sum of times within the range of a time.Duration.
const (
	maxSubmit = math.MaxUint32
	maxLength = math.MaxInt32
	maxCPUs   = 1 << 30
)

func parseRow(line string) (Job, Reason) {
	fields := strings.Fields(line)
	if len(fields) < columns {
		return Job{}, TooFewColumns
	}
	numeric := true
	number := func(column int) float64 {
		n, ok := parseNumber(fields[column])
		numeric = numeric && ok
		return n
	}
	submit, runtime, limit, status := number(submitColumn), number(runtimeColumn), number(limitColumn), number(statusColumn)
	cpus := number(allocatedColumn)
	if cpus <= 0 {
		cpus = number(requestedColumn)
	}
	switch {
	case !numeric:
		return Job{}, NotANumber
	case status >= firstPartial && status <= lastPartial:
		return Job{}, PartOfAJob
	case submit < 0:
		return Job{}, NoSubmit
	case runtime < 0, runtime == 0 && status == cancelled:
		return Job{}, NoRuntime
	case cpus <= 0:
		return Job{}, NoCPUs
	case submit > maxSubmit, runtime > maxLength, cpus > maxCPUs:
		return Job{}, OutOfRange
	}
	if limit < 0 || limit > maxLength { // sites write "unlimited" as a huge number
		limit = 0
	}
	return Job{Submit: seconds(submit), Runtime: seconds(runtime), Limit: seconds(limit), CPUs: cpus, User: user(fields[userColumn])}, ""
}

func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

// seconds rounds to the millisecond, which a float64 holds exactly even for a Unix time.
func seconds(n float64) time.Duration { return time.Duration(math.Round(n*1000)) * time.Millisecond }

// user gives 7, 07 and 7.0 one name. Some traces have login names in place of numbers.
func user(text string) string {
	switch n, ok := parseNumber(text); {
	case ok && n < 0:
		return UnknownUser
	case ok && n <= math.MaxUint32 && n == math.Trunc(n):
		return strconv.Itoa(int(n))
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
