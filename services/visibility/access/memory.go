package access

import (
	"time"

	"k8s.io/utils/lru"
)

// memory holds the answers that were last used. Its readers decide how old is too old.
type memory[V any] struct{ answers *lru.Cache }

type dated[V any] struct {
	value V
	asked time.Time
}

func newMemory[V any](size int) memory[V] { return memory[V]{lru.New(size)} }

func (m memory[V]) recall(key string) (value V, age time.Duration, found bool) {
	stored, found := m.answers.Get(key)
	if !found {
		return value, 0, false
	}
	answer := stored.(dated[V])
	return answer.value, time.Since(answer.asked), true
}

// keep takes the time of the question, so that a slow answer does not last longer.
func (m memory[V]) keep(key string, value V, asked time.Time) {
	m.answers.Add(key, dated[V]{value, asked})
}

func (m memory[V]) forget(key string) { m.answers.Remove(key) }
