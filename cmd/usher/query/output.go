package query

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/cmd/usher/terminal"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// staleAfter is several of ingest's heartbeats.
const staleAfter = 30 * time.Second

// page is an answer for people.
type page struct {
	*terminal.Page
	// now is the answer's own time, from which ages are counted.
	now time.Time
}

// answer prints document as JSON or YAML, or else what draw puts on a page.
func (s *session) answer(at *visibilityv1.LogPosition, document any, draw func(*page)) error {
	s.remarkIfStale(at)
	if why := at.GetDeference(); why != "" {
		s.remark("Note: %s.", why)
	}
	return s.format.Write(s.stdout, document, func(p *terminal.Page) { draw(&page{p, at.GetTime().AsTime()}) })
}

func (s *session) remark(format string, args ...any) {
	fmt.Fprintln(s.stderr, terminal.Harmless(fmt.Sprintf(format, args...)))
}

func (s *session) remarkIfStale(at *visibilityv1.LogPosition) {
	if age := time.Duration(at.GetAgeSeconds() * float64(time.Second)); at.GetTime() == nil {
		s.remark("Warning: Usher has not heard from the cluster yet.")
	} else if age > staleAfter {
		s.remark("Warning: this answer is %s old, so Usher is behind the cluster. The dashboard's system page may say why.", terminal.Span(age))
	}
}

// object is a document that is put together from several answers.
type object map[string]any

func message(m proto.Message) terminal.Message { return terminal.Message{Message: m} }

func messages[M proto.Message](all []M) []terminal.Message {
	return each(all, func(m M) terminal.Message { return message(m) })
}
