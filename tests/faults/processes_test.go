package faults

import (
	"slices"

	"usher.dev/usher/tests/rig"
)

var (
	processFaults = slices.Concat(forEachRole(kill), forEachRole(terminate), forEachRole(endLockSessions), []fault{
		{"a third queue-sync comes and goes", addQueueSync},
		{"each service restarts on a trimmed log", restartFromSnapshots},
	})
	freezes    = forEachRole(freeze)
	twoHolders = forEachRole(holdTwice)
)

func forEachRole(f func(role string) fault) (faults []fault) {
	for _, role := range roles {
		faults = append(faults, f(role))
	}
	return faults
}

// awaitTakeover waits until the peer of a replica that is out of action does all its work.
func (n *nemesis) awaitTakeover(from *replica) {
	n.t.Helper()
	n.awaitDivided(n.peer(from))
	n.await("start", started, n.probe())
}

func kill(role string) fault {
	return fault{"SIGKILL " + role, func(n *nemesis) {
		leader := n.leader(role)
		leader.Kill()
		n.awaitTakeover(leader)
		leader.start()
	}}
}

func terminate(role string) fault {
	return fault{"SIGTERM " + role, func(n *nemesis) {
		leader := n.leader(role)
		check(n.t, leader.Stop())
		n.awaitTakeover(leader)
		leader.start()
	}}
}

// freeze thaws a leader into a world that has moved on without it.
func freeze(role string) fault {
	return fault{"SIGSTOP " + role, func(n *nemesis) {
		leader := n.leaderWithoutWebhooks(role)
		whileFrozen([]*replica{leader}, func() {
			n.awaitTakeover(leader)
			n.awaitProgress()
		})
		if role == ingest {
			n.awaitHealthy()
			n.awaitProgress()
			leader.restart() // with its webhooks
		}
	}}
}

func endLockSessions(role string) fault {
	return fault{"pg_terminate_backend " + role, func(n *nemesis) {
		terms := func() int { return n.total(role, "usher_terms_total") }
		before := terms()
		n.postgres.endLockSessions(role)
		rig.Eventually(n.t, "a new term", func() error { return is("one has begun", terms() > before, true) })
	}}
}

// holdTwice is a Postgres failover in which the old primary lives on. Each holder takes the log from
// the other, learns of that when the log refuses it, and takes it back.
func holdTwice(role string) fault {
	return fault{"two lock holders for " + role, func(n *nemesis) {
		first := n.leader(role)
		second, terms := n.peer(first), first.terms()
		second.restart("--postgres-url", n.postgres.promotedURL())
		second.Eventually("the second holder", func() error { return is("it has begun a term", second.terms() > 0, true) })
		first.Eventually("the first holder to be refused and try again", func() error { return is("it has", first.terms() > terms, true) })
		n.awaitProgress()
		second.restart()
	}}
}

func addQueueSync(n *nemesis) {
	third := n.addReplica(queueSync)
	third.start()
	n.awaitDivided(n.of(queueSync)...)
	n.awaitProgress()
	n.removeReplica(third)
}

// restartFromSnapshots leaves visibility with one replica that began from the newest snapshot and
// one that did not, for the nemesis to compare.
func restartFromSnapshots(n *nemesis) {
	n.awaitTrimmed()
	for _, service := range services {
		r := n.of(service)[n.random.IntN(2)]
		r.Kill()
		r.start()
		r.Eventually(r.name+" to start from a snapshot", func() error { return is("it has", r.metric("usher_log_start_sequence") > 0, true) })
	}
}
