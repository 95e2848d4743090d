package faults

import (
	"encoding/json"
	"errors"
	"reflect"

	"github.com/google/go-cmp/cmp"

	"usher.dev/usher/tests/rig"
)

const queuesPath = "/api/v1/clusterqueues"

// answer is a reply of the visibility API, less its age.
type answer struct {
	Log   struct{ Sequence, Time string }
	Total int
	Items []map[string]any
}

func (r *replica) answer(path string) (a answer, err error) {
	body, err := rig.GetAs(r.t, r.token, "http://"+r.address+path)
	if err == nil {
		err = json.Unmarshal([]byte(body), &a)
	}
	return a, err
}

// awaitAgreement catches the two visibility replicas at one record, and fails unless they then show
// the same usage, scores and order, to the last digit.
func (d *deployment) awaitAgreement() {
	d.t.Helper()
	paths := []string{queuesPath}
	for _, p := range busyPools {
		paths = append(paths, queuesPath+"/"+p.name+"/pending")
	}
	replicas := d.of(visibility)
	for _, path := range paths {
		rig.Eventually(d.t, "the visibility replicas to be at one record", func() error {
			first, err1 := replicas[0].answer(path)
			second, err2 := replicas[1].answer(path)
			if err := errors.Join(err1, err2, is("the second's record", second.Log, first.Log)); err != nil {
				return err
			}
			if !reflect.DeepEqual(first, second) {
				d.t.Fatalf("at record %s the visibility replicas differ on %s:\n%s", first.Log.Sequence, path, cmp.Diff(first, second))
			}
			return nil
		})
	}
}
