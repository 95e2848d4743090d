package ledger

import (
	"time"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/readmodel"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func (b *batch) statements() *pgx.Batch {
	var all pgx.Batch
	var names []string
	for name := range b.queues {
		names = append(names, readmodel.Text(name))
	}
	all.Queue("DELETE FROM queuesync.armada_queues WHERE $1 OR queue = ANY($2)", b.whole, names)
	for _, q := range b.queues {
		for _, resource := range q.Resources {
			insertResource(&all, queues.Situation{ArmadaQueue: q, Link: b.link}, resource)
		}
	}
	for _, c := range b.changes {
		insertChange(&all, b.end.Log, c)
	}
	for _, g := range b.gaps {
		all.Queue("INSERT INTO queuesync.gaps VALUES ($1, $2)", g.start, g.end)
	}
	return &all
}

func insertResource(all *pgx.Batch, q queues.Situation, resource *logv1.Object) {
	// A column that is not named here is null.
	row := pgx.NamedArgs{
		"queue": readmodel.Text(q.Name), "namespace": readmodel.Text(resource.Namespace), "uid": readmodel.Text(resource.Uid),
		"generation": resource.GetArmadaQueue().Generation, "deleting": resource.GetArmadaQueue().Deleting, "owner": false,
	}
	if verdict := q.VerdictOn(resource); verdict != nil {
		row["observed_generation"], row["reason"], row["message"] = verdict.Generation, readmodel.Text(verdict.Reason), readmodel.Text(verdict.Message)
	}
	if owned := q.Standing.GetOwnership(); owned != nil && owned.Uid == resource.Uid {
		row["owner"], row["server"] = true, readmodel.Text(owned.Server)
		if owned.Applied != nil {
			row["applied"] = specOf(owned.Applied)
		}
		if drift := owned.Drift; drift != nil {
			row["drift"], row["drift_omitted"], row["missing"] = differencesOf(drift), drift.Omitted, drift.Missing
		}
	}
	all.Queue(`
		INSERT INTO queuesync.armada_queues VALUES (@queue, @namespace, @uid, @generation, @deleting,
			@observed_generation, @reason, @message, @owner, @server, @applied, @drift, @drift_omitted, @missing)
		ON CONFLICT DO NOTHING`, row) // names that were cut short may be the same
}

func insertChange(all *pgx.Batch, log string, c change) {
	what := c.Change
	all.Queue("INSERT INTO queuesync.armada_changes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING",
		readmodel.Text(c.queue), readmodel.Time(time.Unix(0, c.TimeUnixNano)), c.Sequence, -c.later, log,
		readmodel.Text(what.Namespace), queues.KindName(what.Kind), what.Missing, readmodel.Text(what.Message), differencesOf(what), what.Omitted)
}
