package stores_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"usher.dev/usher/tests/rig"
)

// division is who has each shard, as the terms themselves say.
type division struct {
	t   *testing.T
	url string

	mu     sync.Mutex
	owners [8]string
}

func (d *division) add(name, url string) (stop func()) {
	config := singleton(url, "queue-sync")
	config.Shards = len(d.owners)
	_, stop = run(d.t, config, func(ctx context.Context, shards []int) error {
		d.set(shards, "", name)
		defer d.set(shards, name, "")
		<-ctx.Done()
		return nil
	})
	return stop
}

func (d *division) set(shards []int, from, to string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, shard := range shards {
		if d.owners[shard] != from {
			d.t.Errorf("shard %d went from %q to %q while %q had it", shard, from, to, d.owners[shard])
		}
		d.owners[shard] = to
	}
}

// await waits until every shard has an owner, and the owners have these numbers, fewest first.
func (d *division) await(want ...int) (owners [8]string) {
	d.t.Helper()
	rig.Eventually(d.t, "the shards to be divided", func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		owners = d.owners
		counts := map[string]int{}
		for _, owner := range owners {
			counts[owner]++
		}
		if counts[""] > 0 || !slices.Equal(slices.Sorted(maps.Values(counts)), want) {
			return fmt.Errorf("the owners are %q", owners)
		}
		return nil
	})
	return owners
}

func TestShardsAreDividedAsReplicasComeAndGo(t *testing.T) {
	t.Parallel()
	d := &division{t: t, url: rig.Postgres(t)}
	stops := []func(){d.add("first", d.url)}
	before := d.await(8)
	for i, want := range [][]int{{4, 4}, {2, 3, 3}, {2, 2, 2, 2}, {1, 1, 2, 2, 2}} {
		newcomer := fmt.Sprint("replica ", i)
		stops = append(stops, d.add(newcomer, d.url))
		after := d.await(want...)
		for shard := range after {
			if after[shard] != before[shard] && after[shard] != newcomer {
				t.Errorf("shard %d moved from %s to %s for no reason", shard, before[shard], after[shard])
			}
		}
		before = after
	}
	for i := range 5 {
		stops = append(stops, d.add(fmt.Sprint("spare ", i), d.url))
	}
	d.await(1, 1, 1, 1, 1, 1, 1, 1)
	for _, stop := range stops[:7] {
		stop()
	}
	d.await(2, 3, 3)
}

func TestAFrozenReplicaLosesItsShards(t *testing.T) {
	t.Parallel()
	d := &division{t: t, url: rig.Postgres(t)}
	link := startProxy(t, d.url)
	d.add("frozen", link.url)
	d.add("other", d.url)
	d.await(4, 4)
	resume := link.stall()
	d.await(8)
	resume()
	d.await(4, 4)
}
