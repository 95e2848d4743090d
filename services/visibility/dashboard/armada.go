package dashboard

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/armada/queues"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/api"
)

// How much Armada's pages show.
const (
	armadaQueuesPerPage = 15
	driftsPerPage       = 10
	openDifferences     = 6
)

type armadaPage struct {
	*visibilityv1.ListArmadaQueuesResponse
	Query query
	// All and Ready count what the text and the namespace select.
	All, Ready int32
	Filtered   bool
	Choices    []choice
	Pager      pager

	Drifts     []change
	DriftTotal int32
	DriftPager pager
}

func (p armadaPage) NotReady() int32 { return p.All - p.Ready }

func readArmada(v *visit) (*page, error) {
	request := &visibilityv1.ListArmadaQueuesRequest{
		Namespace: v.query.Get("namespace"), Text: v.query.Get("q"), Reason: v.query.Get("reason"),
		Limit: armadaQueuesPerPage, PageToken: v.query.Get("page"),
	}
	p := &armadaPage{Query: v.query, Filtered: request.Namespace+request.Text+request.Reason != ""}
	var err error
	if p.ListArmadaQueuesResponse, err = v.api.ListArmadaQueues(v.Context(), request); err != nil {
		return nil, err
	}
	drifts, err := v.api.ListArmadaDrifts(v.Context(), &visibilityv1.ListArmadaDriftsRequest{
		Namespace: request.Namespace, Limit: driftsPerPage, PageToken: v.query.Get("drifts"),
	})
	if err != nil {
		return nil, err
	}
	p.tally()
	p.Pager = v.query.tokenPager("Armada queues", "page", p.NextPageToken)
	p.Pager.Summary = fmt.Sprintf("%d of %d", len(p.Items), p.Total)
	p.Drifts, p.DriftTotal = newChanges(drifts.Items, drifts.Log.Time), drifts.Total
	p.DriftPager = v.query.tokenPager("Drifts and repairs", "drifts", drifts.NextPageToken)
	p.DriftPager.Summary = fmt.Sprintf("%d of %d", len(drifts.Items), drifts.Total)
	return &page{template: "armada", Title: "Armada queues", Section: "armada", Body: p}, nil
}

// tally offers each reason that some queue has.
func (p *armadaPage) tally() {
	for _, n := range p.Reasons {
		p.All += n
	}
	p.Ready = p.Reasons[queues.ReasonSynced]
	offer := func(reason, text string, n int32) {
		p.Choices = append(p.Choices, choice{fmt.Sprintf("%s %d", text, n), p.Query.With("reason", reason, "page", ""), reason == p.Query.Get("reason")})
	}
	offer("", "All", p.All)
	offer(api.NotReady, words(api.NotReady), p.NotReady())
	for _, reason := range slices.Sorted(maps.Keys(p.Reasons)) {
		offer(reason, words(reason), p.Reasons[reason])
	}
}

// orArmada shows Armada's queues in place of a page to a visitor who may see nothing else.
func orArmada(read func(*visit) (*page, error)) func(*visit) (*page, error) {
	return func(v *visit) (*page, error) {
		p, err := read(v)
		if status.Code(err) == codes.PermissionDenied && v.system.Armada != nil {
			return readArmada(v)
		}
		return p, err
	}
}

type armadaQueuePage struct {
	*visibilityv1.GetArmadaQueueResponse
	History []change
}

// Present is for a queue that has drift.
func (p armadaQueuePage) Present() change { return change{ArmadaChange: p.Drift} }

func readArmadaQueue(v *visit) (*page, error) {
	got, err := v.api.GetArmadaQueue(v.Context(), &visibilityv1.GetArmadaQueueRequest{Namespace: v.PathValue("namespace"), Name: v.PathValue("name")})
	if err != nil {
		return nil, err
	}
	return &page{template: "armadaqueue", Title: got.Queue.Name, Section: "armada", Body: armadaQueuePage{got, newChanges(got.Changes, got.Log.Time)}}, nil
}

// change is an entry of a list of them.
type change struct {
	*visibilityv1.ArmadaChange
	Now *timestamppb.Timestamp
}

func newChanges(items []*visibilityv1.ArmadaChange, now *timestamppb.Timestamp) (changes []change) {
	for _, item := range items {
		changes = append(changes, change{item, now})
	}
	return changes
}

// differences is a table of some of a change's, with the headings of its two sides.
type differences struct {
	Before, After string
	Rows          []*visibilityv1.ArmadaDifference
}

// Open are shown at once, and Folded on a click.
func (c change) Open() differences {
	return c.table(c.Differences[:min(len(c.Differences), openDifferences)])
}

func (c change) Folded() differences { return c.table(c.Differences[len(c.Open().Rows):]) }

func (c change) table(rows []*visibilityv1.ArmadaDifference) differences {
	if c.Kind == queues.KindName(queues.Drifted) {
		return differences{"Applied", "Found", rows}
	}
	return differences{"Before", "After", rows}
}
