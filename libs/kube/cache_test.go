package kube

import (
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The chart starts the services together with the Job that installs their CRDs.
func TestACacheWaitsForItsCRDWithoutBackingOff(t *testing.T) {
	for _, filled := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			tries := 0
			_, err := persist(t.Context(), func() bool { return filled }, func() (int, error) {
				if tries++; tries < 10 {
					return 0, apierrors.NewNotFound(schema.GroupResource{}, "")
				}
				return 0, nil
			})
			// One that has objects must list again, so the informer has to hear of it.
			if (err != nil) != filled {
				t.Errorf("filled is %t, and it ends with %v after %d tries", filled, err, tries)
			}
		})
	}
}
