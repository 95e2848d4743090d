package visibility

import (
	"fmt"
	"html/template"
	"math"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// staleAfter is several of ingest's heartbeats, which keep an idle log young.
const staleAfter = 30 * time.Second

var templateFuncs = template.FuncMap{
	"pager":      newPager,
	"duration":   formatDuration,
	"score":      formatScore,
	"consumed":   formatConsumed,
	"count":      formatCount,
	"percent":    func(p float64) string { return strconv.FormatFloat(p, 'f', 2, 64) + "%" },
	"statusText": func(code int32) string { return http.StatusText(int(code)) },
	"age":        func(at *visibilityv1.LogPosition) string { return formatDuration(age(at)) },
	"stale":      func(at *visibilityv1.LogPosition) bool { return age(at) > staleAfter },
}

func age(at *visibilityv1.LogPosition) time.Duration {
	return time.Duration(at.GetAgeSeconds() * float64(time.Second))
}

// formatDuration writes a time as kubectl writes an age.
func formatDuration(d time.Duration) string { return duration.HumanDuration(max(0, d)) }

// formatScore keeps three digits: scores range from millionths to billions, with the weights.
func formatScore(score float64) string {
	switch {
	case math.IsInf(score, 1):
		return "∞"
	case score == 0:
		return "0"
	case score >= 100 && score < 1e6:
		return fmt.Sprintf("%.0f", score)
	}
	return fmt.Sprintf("%#.3g", score)
}

func formatConsumed(r *visibilityv1.ResourceCost) string {
	if r.Resource == "memory" || r.Resource == "ephemeral-storage" {
		return formatScore(r.Consumed/(1<<30)) + "Gi"
	}
	return formatScore(r.Consumed)
}

func formatCount(n int32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
