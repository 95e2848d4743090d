package visibility

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// How much one page shows.
const (
	overviewLimit = 10 // ClusterQueues
	previewLimit  = 8  // of each one's workloads and LocalQueues, on the overview
	lineLimit     = 50 // workloads, on a queue's own page
)

//go:embed assets templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "templates/*.html"))

func page[T any](s *server, name string, defaultLimit int, question question[T]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := ask(s, w, r, defaultLimit, question); ok {
			s.writePage(w, http.StatusOK, name, answer)
		}
	}
}

func (s *server) writePage(w http.ResponseWriter, code int, name string, data any) {
	var body bytes.Buffer
	if err := templates.ExecuteTemplate(&body, name, data); err != nil {
		s.logger.Error("cannot draw a page", "error", err)
		http.Error(w, "the page could not be drawn", http.StatusInternalServerError)
		return
	}
	write(w, code, "text/html; charset=utf-8", &body)
}

type overview struct {
	*visibilityv1.ListClusterQueuesResponse
	Boards     []board
	Strays     []stray
	Frameworks frameworkTable
	Synced     bool
}

// stray is a LocalQueue, defined or only named, whose workloads reach no
// ClusterQueue. Without a notice, a mistyped name would make a job vanish.
type stray struct {
	queueName
	ClusterQueue string // empty if it is the LocalQueue that does not exist
	Pending      int32
}

func readOverview(s *state.State, q query) (*overview, *visibilityv1.Error) {
	list, failed := listClusterQueues(s, q)
	if failed != nil {
		return nil, failed
	}
	o := &overview{ListClusterQueuesResponse: list, Frameworks: readFrameworks(s), Synced: s.Synced != 0}
	for _, cq := range list.Items {
		line := listPending(s, s.ClusterQueue(cq.Name), nil, query{limit: previewLimit})
		o.Boards = append(o.Boards, board{ClusterQueue: cq, Log: line.Log, Line: line, Preview: true})
	}
	for lq := range s.LocalQueues() {
		if lq.Pending() > 0 && (lq.Spec == nil || lq.ClusterQueue.Spec == nil) {
			o.Strays = append(o.Strays, stray{queueName{lq.Namespace, lq.Name}, lq.Spec.GetClusterQueue(), int32(lq.Pending())})
		}
		if len(o.Strays) == previewLimit {
			break
		}
	}
	return o, nil
}

func readClusterQueuePage(s *state.State, q query) (*board, *visibilityv1.Error) {
	cq, failed := findClusterQueue(s, q)
	if failed != nil {
		return nil, failed
	}
	line := listPending(s, cq, nil, q)
	return &board{ClusterQueue: describeClusterQueue(s, cq), Log: line.Log, Line: line}, nil
}

type localQueuePage struct {
	*visibilityv1.LocalQueue
	Board board
}

func readLocalQueuePage(s *state.State, q query) (*localQueuePage, *visibilityv1.Error) {
	lq, failed := findLocalQueue(s, q)
	if failed != nil {
		return nil, failed
	}
	line := listPending(s, lq.ClusterQueue, lq, q)
	p := &localQueuePage{
		LocalQueue: describeLocalQueue(s, lq),
		Board:      board{Log: line.Log, Line: line, Only: &queueName{lq.Namespace, lq.Name}},
	}
	if lq.ClusterQueue.Spec != nil {
		p.Board.ClusterQueue = describeClusterQueue(s, lq.ClusterQueue)
	}
	return p, nil
}
