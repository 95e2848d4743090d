package queues

import "testing"

// The scripts cannot show this, since no other finalizer holds their resources.
func TestAnOrphanThatKeepsItsMarkIsNotTakenUpAgain(t *testing.T) {
	w := newWorld()
	w.apply("a", Spec{DeletionPolicy: Orphan})
	w.sync(16)
	w.delete("a")
	w.fail("refused")
	if step := w.Plan(w.live, 0); step.Report != nil || step.Writes() {
		t.Errorf("got %+v", step)
	}
}
