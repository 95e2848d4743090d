package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/cmd/usher/terminal"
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

func (p *page) since(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return terminal.Span(p.now.Sub(t.AsTime()))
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

// usage names each flavor once, as in "a100:cpu=8,memory=2Gi".
func usage(all []*visibilityv1.Usage) string {
	byFlavor := map[string]map[string]string{}
	for _, u := range all {
		if byFlavor[u.Flavor] == nil {
			byFlavor[u.Flavor] = map[string]string{}
		}
		byFlavor[u.Flavor][u.Resource] = u.Usage
	}
	return strings.Join(each(slices.Sorted(maps.Keys(byFlavor)), func(flavor string) string { return flavor + ":" + terminal.Amounts(byFlavor[flavor]) }), ";")
}
