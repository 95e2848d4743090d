package dashboard

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/duration"

	"usher.dev/usher/libs/quota"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

var templateFuncs = template.FuncMap{
	"link":             link,
	"clusterQueueLink": clusterQueueLink,
	"queueLink":        queueLink,
	"localQueueLink":   localQueueLink,
	"workloadLink":     workloadLink,
	"armadaQueueLink":  armadaQueueLink,

	"amount":   formatAmount,
	"quantity": formatQuantity,
	"count":    formatCount,
	"duration": formatDuration,
	"score":    formatScore,
	"sentence": sentence,
	"words":    words,
	"literal":  literal,
	"tone":     tone,
	"percent":  formatPercent,
	"place":    func(ahead int32) int32 { return ahead + 1 },
	"clock":    func(t *timestamppb.Timestamp) string { return t.AsTime().Format("2 Jan 2006, 15:04:05 UTC") },
	"between":  func(from, to *timestamppb.Timestamp) string { return formatDuration(to.AsTime().Sub(from.AsTime())) },
	"age":      func(at *visibilityv1.LogPosition) string { return formatDuration(age(at)) },
	"stale":    stale,
}

// tones gives phases, reasons, events and states their classes in frame.css.
var tones = func() map[string]string {
	byName := map[string]string{}
	for tone, names := range map[string]string{
		"good": "Running Succeeded Admitted Adopted PodsReady Available Synced Repaired DriftEnded",
		"info": "Starting Reserved Started Preempting Created Updated TakenOver",
		"warn": "Pending Stopping Held Evicted PodsNotReady Stopped LocalQueueStopped Unsupported Disabled Drifted NotStored NotConfigured",
		"bad": "Failed StartRefused NeverFits LocalQueueMissing ClusterQueueMissing ClusterQueueInactive NamespaceNotSelected " +
			"Forbidden NotServed Failing InvalidSpec NotOwned NameTaken NamespaceNotListed ArmadaError",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = tone
		}
	}
	return byName
}()

// tone returns that of the first name that has one.
func tone(names ...string) (class string) {
	for _, name := range names {
		class = cmp.Or(class, tones[name])
	}
	return cmp.Or(class, "quiet")
}

// formatDuration writes a time as kubectl writes an age.
func formatDuration(d time.Duration) string { return duration.HumanDuration(max(0, d)) }

func formatPercent(p float64) string { return strconv.FormatFloat(p, 'f', 2, 64) + "%" }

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

// unitOf returns the unit in which people would write that amount.
func unitOf(resource string, amount float64) (size float64, suffix string) {
	size = 1
	if quota.InBytes(resource) {
		for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
			if amount >= size*1024 {
				size, suffix = size*1024, larger
			}
		}
	}
	return size, suffix
}

// formatAmount rounds a mean or a decayed amount to about three digits.
func formatAmount(resource string, amount float64) string {
	size, suffix := unitOf(resource, amount)
	scale := 100.0
	if amount /= size; amount >= 100 {
		scale = 1
	} else if amount >= 10 {
		scale = 10
	}
	return strconv.FormatFloat(math.Round(amount*scale)/scale, 'f', -1, 64) + suffix
}

// formatQuantity keeps a quantity as it is, unless it is too long to take in, as sums of bytes can be.
func formatQuantity(resource, quantity string) string {
	if len(quantity) <= len("1024Gi") {
		return quantity
	}
	return formatAmount(resource, number(quantity))
}

func number(quantity string) float64 {
	q, _ := resource.ParseQuantity(quantity) // the API wrote it
	return q.AsApproximateFloat64()
}

func percent(part, whole float64) float64 {
	if part <= 0 {
		return 0
	}
	return min(100, 100*part/whole)
}

func formatCount(n int32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// sentence gives a message a capital and a full stop.
func sentence(message string) string {
	if message == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(message)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(message[size:], ".") + "."
}

// literal spells out the characters that would hide, or reorder, a stranger's text.
func literal(text string) string {
	var b strings.Builder
	for _, c := range text {
		if unicode.IsPrint(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return b.String()
}

var laterWord = regexp.MustCompile(`\B(?:ClusterQueue|LocalQueue|Queue|[A-Z][a-z]+)`)

// words spells out a reason: LocalQueueMissing is "LocalQueue missing".
func words(reason string) string {
	return laterWord.ReplaceAllStringFunc(reason, func(word string) string {
		switch word {
		case "Queue":
			return word
		case "ClusterQueue", "LocalQueue":
			return " " + word
		}
		return " " + strings.ToLower(word)
	})
}
