package simulation

import (
	"context"
	"slices"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/services/queuesync"
)

// process is one replica of a service.
type process struct {
	*world
	service, name string
	roleOf        []eventlog.Role // by shard
	frozen        bool

	fold   *eventlog.Fold // nil while it is down
	folded uint64
	caches []feeder
	lead   func(context.Context, *term) error // nil for visibility
	term   *term
}

// term is what a process believes that it leads.
type term struct {
	*process
	shards []int
	roles  []eventlog.Role
	ctx    context.Context
	cancel context.CancelCauseFunc
	tasks  []*task
}

func (p *process) start() {
	p.say("%s starts", p.name)
	s := p.log.restore()
	p.fold, p.folded, p.caches = eventlog.NewFold(s), s.Sequence, nil
	switch p.service {
	case "ingest":
		p.lead = p.newIngest()
	case "admission":
		p.lead = leadAdmission
	case "queue-sync":
		p.lead = p.newQueueSync()
	}
}

func (p *process) crash() {
	p.endTerm()
	p.fold, p.frozen = nil, false
}

func (p *process) offerWork() {
	switch {
	case p.fold == nil:
		p.offer(0.3, p.start)
		return
	case p.frozen:
		p.offer(0.05*p.mood("thaw"), func() { p.say("%s thaws", p.name); p.frozen = false })
		return
	}
	if p.folded < p.log.length() {
		p.offer(4*max(p.mood(p.name), 0.1), p.readLog)
	}
	p.offerFeeds()
	if p.lead == nil {
		return
	}
	if free := p.freeShards(); len(free) > 0 && (p.service != "ingest" || p.checkWatches() == nil) {
		p.offer(2, func() { p.beginTerm(free) })
	}
	m := p.term
	if m == nil {
		return
	}
	if m.ctx.Err() != nil {
		p.offer(4, p.endTerm)
	} else if slices.ContainsFunc(m.roles, func(role eventlog.Role) bool { return p.locks[role] != m }) {
		p.offer(0.05*p.mood("noticing"), p.endTerm)
	}
	for _, t := range m.tasks {
		if t.ready() {
			p.offer(t.pace*max(p.mood(p.name+"'s tasks"), 0.1), t.step)
		}
	}
}

func (p *process) offerFeeds() {
	for _, c := range p.caches {
		c.offerWork()
	}
}

func (p *process) readLog() {
	for n := 1 + p.rand.IntN(8); n > 0 && p.folded < p.log.length(); n-- {
		p.folded++
		p.must(p.fold.Apply(p.folded, p.log.records[p.folded-1]))
	}
}

func (p *process) holds(condition func(*state.State) bool) func() bool {
	return func() (holds bool) {
		p.fold.Read(func(s *state.State) { holds = condition(s) })
		return holds
	}
}

// rolesOf returns a service's roles, by shard.
func rolesOf(service string) (roles []eventlog.Role) {
	if service != "queue-sync" {
		return []eventlog.Role{eventlog.Role(service)}
	}
	for shard := range queuesync.Shards {
		roles = append(roles, eventlog.QueueSync(shard))
	}
	return roles
}

// freeShards is what the process could lock now. One that leads already asks only for more shards.
func (p *process) freeShards() (free []int) {
	for shard, role := range p.roleOf {
		if (p.term == nil || !slices.Contains(p.term.shards, shard)) && p.locks[role] == nil {
			free = append(free, shard)
		}
	}
	return free
}

func (p *process) beginTerm(shards []int) {
	if p.term != nil {
		shards = append(shards, slices.DeleteFunc(p.term.shards, func(shard int) bool { return p.locks[p.roleOf[shard]] != p.term })...)
		p.endTerm()
	} else if len(shards) == queuesync.Shards && p.rand.IntN(2) == 0 {
		shards = shards[:len(shards)/2]
	}
	m := &term{process: p, shards: shards}
	for _, shard := range shards {
		m.roles, p.locks[p.roleOf[shard]] = append(m.roles, p.roleOf[shard]), m
	}
	for _, other := range p.processes {
		if other.term != nil && slices.Contains(other.term.roles, m.roles[0]) {
			p.reached["two leaders"]++
		}
	}
	p.say("%s leads %v", p.name, m.roles)
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	p.term = m
	m.spawn(5, func(ctx context.Context) error { return p.lead(ctx, m) })
}

func (p *process) endTerm() {
	m := p.term
	if m == nil {
		return
	}
	m.cancel(errKilled)
	p.say("%s steps down: %v", p.name, context.Cause(m.ctx))
	for _, t := range m.tasks {
		t.kill()
	}
	p.loseLocks()
	p.term = nil
}

// loseLocks frees them without telling the process.
func (p *process) loseLocks() {
	if p.term == nil {
		return
	}
	for _, role := range p.term.roles {
		if p.locks[role] == p.term {
			delete(p.locks, role)
		}
	}
}
