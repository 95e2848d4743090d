package query

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// job is what a live workload and a deleted one have in common.
type job interface {
	GetNamespace() string
	GetKind() string
	GetName() string
	GetWorkloadName() string
}

// nameOf is what both kubectl and `usher why` take.
func nameOf(j job) string { return strings.ToLower(j.GetKind()) + "/" + j.GetName() }

// span keeps the two largest units, as in 1h40m or 7d.
func span(d time.Duration) string {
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

func (p *page) since(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return span(p.now.Sub(t.AsTime()))
}

func clock(t *timestamppb.Timestamp) string {
	return t.AsTime().Local().Format(time.DateTime + " MST")
}

// position counts from 1, where the API counts those ahead.
func position(ahead *int32) string {
	if ahead == nil {
		return ""
	}
	return fmt.Sprint(*ahead + 1)
}

func count(n int32, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func amounts[V any](byName map[string]V) string {
	return strings.Join(each(slices.Sorted(maps.Keys(byName)), func(name string) string { return fmt.Sprint(name, "=", byName[name]) }), ",")
}

// usage names each flavor once, as in "a100:cpu=8,memory=2Gi".
func usage(all []*visibilityv1.Usage) string {
	byFlavor := map[string]map[string]string{}
	for _, u := range all {
		if byFlavor[u.Flavor] == nil {
			byFlavor[u.Flavor] = map[string]string{}
		}
		byFlavor[u.Flavor][u.Resource] = u.Usage
	}
	return strings.Join(each(slices.Sorted(maps.Keys(byFlavor)), func(flavor string) string { return flavor + ":" + amounts(byFlavor[flavor]) }), ";")
}

// number keeps four digits, which is enough to see who goes first.
func number(x float64) string {
	if math.IsInf(x, 0) {
		return "infinite"
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}

// consumed writes bytes in the unit that suits them.
func consumed(resource string, x float64) string {
	unit := ""
	if resource == "memory" || resource == "ephemeral-storage" || strings.HasPrefix(resource, "hugepages-") {
		for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
			if x >= 1024 {
				x, unit = x/1024, larger
			}
		}
	}
	return number(x) + unit
}
