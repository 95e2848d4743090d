package terminal

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"usher.dev/usher/libs/quota"
)

// Span keeps the two largest units, as in 1h40m or 7d.
func Span(d time.Duration) string {
	seconds := int64(max(0, d) / time.Second)
	parts := []int64{seconds / 86400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60}
	first := slices.IndexFunc(parts, func(n int64) bool { return n > 0 })
	if first < 0 {
		return "0s"
	}
	text := fmt.Sprintf("%d%c", parts[first], "dhms"[first])
	if next := first + 1; next < len(parts) && parts[next] > 0 {
		text += fmt.Sprintf("%d%c", parts[next], "dhms"[next])
	}
	return text
}

// Count puts a number before a noun whose plural ends in s.
func Count[N ~int | ~int32 | ~uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Amounts is as in "cpu=8,memory=2Gi".
func Amounts[V any](byName map[string]V) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pairs = append(pairs, fmt.Sprint(name, "=", byName[name]))
	}
	return strings.Join(pairs, ",")
}

// Number keeps four digits, which is enough to see who goes first.
func Number(x float64) string {
	if math.IsInf(x, 0) {
		return "infinite"
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}

// Consumed writes bytes in the unit that suits them.
func Consumed(resource string, x float64) string {
	unit := ""
	if quota.InBytes(resource) {
		for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
			if x >= 1024 {
				x, unit = x/1024, larger
			}
		}
	}
	return Number(x) + unit
}
