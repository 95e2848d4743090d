package faults

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"usher.dev/usher/libs/kube"
)

type objects[T kube.Object] = map[types.UID]T

// mirror is a copy of all objects of one kind that passes only through states that the cluster
// has been in. An informer's does not: it replays a new listing one object at a time, and so can
// show a Job's start before the end of the one that made room for it.
type mirror[T kube.Object] struct {
	// judge is shown each step from one state to the next.
	judge func(before, after objects[T])

	mu    sync.Mutex
	state objects[T]    // replaced, never changed
	moved chan struct{} // closed at the next step; nil while nobody waits
}

func (m *mirror[T]) now() objects[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *mirror[T]) step(next objects[T]) {
	m.judge(m.now(), next)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state = next; m.moved != nil {
		close(m.moved)
		m.moved = nil
	}
}

// await returns an object once it has been judged in a state that meets the condition, so whoever
// goes on from there cannot be ahead of the judge. It fails only when ctx ends.
func (m *mirror[T]) await(ctx context.Context, uid types.UID, condition func(T) bool) (T, error) {
	for {
		m.mu.Lock()
		if m.moved == nil {
			m.moved = make(chan struct{})
		}
		object, found := m.state[uid]
		moved := m.moved
		m.mu.Unlock()
		if found && condition(object) {
			return object, nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return object, ctx.Err()
		}
	}
}

// follow keeps the mirror current until ctx ends, through outages of the API server.
func follow[T kube.Object, L runtime.Object](ctx context.Context, m *mirror[T], client kube.Watchable[L]) {
	for ctx.Err() == nil {
		// A watch ends only when the API server does, or after half an hour or more.
		_ = listAndWatch(ctx, m, client)
		pause(ctx, 100*time.Millisecond)
	}
}

func listAndWatch[T kube.Object, L runtime.Object](ctx context.Context, m *mirror[T], client kube.Watchable[L]) error {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	listed := objects[T]{}
	for _, item := range items {
		listed[item.(T).GetUID()] = item.(T)
	}
	m.step(listed)

	version, err := meta.NewAccessor().ResourceVersion(list)
	if err != nil {
		return err
	}
	stream, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			break // the stream's last word is its error
		}
		next := maps.Clone(m.now())
		if next[object.GetUID()] = object; event.Type == watch.Deleted {
			delete(next, object.GetUID())
		}
		m.step(next)
	}
	return nil
}
