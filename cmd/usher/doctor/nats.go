package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	// largestRecord is NATS's default max_payload, which the log's writers count on.
	largestRecord = 1 << 20
	// fewestConsumers is one for each process, with two of each service.
	fewestConsumers = 8
	// nearlyFull is the share of a limit from which it is worth a warning.
	nearlyFull = 0.8
)

var (
	// oldestNATS keeps a stream's metadata, where the log has its identity.
	oldestNATS = version.MustParseGeneric("2.10.0")
	// soundNATS mended the removal of a peer, which could lose records.
	soundNATS = version.MustParseGeneric("2.12.3")
)

// broker is one connection, for one request at a time.
type broker struct {
	*options
	conn *nats.Conn
	js   jetstream.JetStream
	// refuse ends the request in flight. NATS tells of a missing permission apart from any answer.
	refuse atomic.Pointer[context.CancelCauseFunc]
}

func checkNATS(ctx context.Context, o *options) []finding {
	b := &broker{options: o}
	if err := b.connect(); err != nil {
		return topic("connection").says(problem, "%v", err).fix("Check --nats-url, the user and password, and --nats-ca-file").only()
	}
	defer b.conn.Close()

	permissions, deaf := b.checkPermissions(ctx)
	found := []finding{b.checkVersion(), b.checkPayload(), permissions}
	if deaf {
		return found
	}
	account, verdict := b.checkJetStream(ctx)
	if found = append(found, verdict); verdict.Status == problem {
		return found
	}
	streams := []*stream{b.lookUp(ctx, logStream), b.lookUp(ctx, snapshotStream)}
	if account != nil {
		found = append(found, b.checkLimits(account, streams)...)
	}
	servers := b.askMonitors(ctx)
	size := b.clusterSize(servers)
	for _, s := range streams {
		found = append(found, s.check(b.log.Replicas, size)...)
	}
	return slices.Concat(found, checkServers(servers, size))
}

func (b *broker) connect() error {
	options, err := b.log.Options()
	if err != nil {
		return err
	}
	b.conn, err = nats.Connect(b.log.URL, append(options, nats.Name("usher-doctor"), nats.Timeout(b.timeout), nats.NoReconnect(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if refuse := b.refuse.Load(); refuse != nil {
				(*refuse)(err)
			}
		}))...)
	if errors.Is(err, nats.ErrNoServers) { // which is all that the client makes of it
		return errors.New("connect to NATS: connection refused")
	} else if err != nil {
		return fmt.Errorf("connect to NATS: %w", err)
	}
	b.js, err = jetstream.New(b.conn)
	return err
}

func (b *broker) ask(ctx context.Context, request func(context.Context) error) error {
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	b.refuse.Store(&refuse)
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, fmt.Errorf("no answer in %s", b.timeout.Round(time.Millisecond)))
	defer cancel()
	err := request(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (b *broker) checkVersion() finding {
	const t topic = "version"
	name := b.conn.ConnectedServerVersion()
	switch v, err := version.ParseGeneric(name); {
	case err != nil:
		return t.says(unknown, "The server calls its version %q", name)
	case v.LessThan(oldestNATS):
		return t.says(problem, "NATS %s keeps no metadata on a stream, where the log has its identity", name).fix("Upgrade to %s or later", soundNATS)
	case v.LessThan(soundNATS):
		return t.says(warning, "NATS %s can lose records when a cluster's members change", name).fix("Upgrade to %s or later", soundNATS)
	}
	return t.says(ok, "NATS %s", name)
}

func (b *broker) checkPayload() finding {
	const t topic = "payload"
	if most := b.conn.MaxPayload(); most < largestRecord {
		return t.says(problem, "max_payload is %s, and a larger record would stop its writer", bytesOf(most)).fix("Set max_payload to 1MB or more")
	}
	return t.says(ok, "max_payload is %s", bytesOf(b.conn.MaxPayload()))
}

func (b *broker) checkJetStream(ctx context.Context) (account *jetstream.AccountInfo, _ finding) {
	const t topic = "JetStream"
	switch err := b.ask(ctx, func(ctx context.Context) (err error) { account, err = b.js.AccountInfo(ctx); return err }); {
	case err == nil:
		return account, t.says(ok, "It is enabled, and stores %s", bytesOf(account.Store))
	case errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return nil, t.says(problem, "It is not enabled for this user's account").fix("Set jetstream: enabled on the account, which cannot be the system account")
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return nil, t.says(problem, "It is not enabled").fix("Add jetstream { store_dir: DIR, sync_interval: always } to the server's configuration")
	case errors.Is(err, nats.ErrPermissionViolation):
		return nil, t.says(unknown, "The account's limits are hidden: %v", err).fix("Allow that, or run this as a user who may")
	default:
		return nil, t.says(problem, "It does not answer: %v", err).fix("Bring back a majority of the cluster's servers, and see their logs")
	}
}

func (b *broker) checkLimits(account *jetstream.AccountInfo, streams []*stream) []finding {
	const t topic = "limits"
	replicas, missing := b.log.Replicas, 0
	for _, s := range streams {
		if s.absent() {
			missing++
		} else if s.info != nil && s.kind == logStream {
			replicas = s.info.Config.Replicas
		}
	}
	tier := account.Tier
	if len(account.Tiers) > 0 {
		var has bool
		if tier, has = account.Tiers[fmt.Sprint("R", replicas)]; !has {
			return t.says(problem, "The account has no tier R%d", replicas).fix("Add that tier, or change --log-replicas").only()
		}
	}
	var found []finding
	limits := tier.Limits
	if limits.MaxBytesRequired && missing > 0 {
		found = append(found, t.says(problem, "The account demands max_bytes of a new stream, and Usher sets none").fix("Turn max_bytes_required off"))
	}
	if limits.MaxStreams > 0 && tier.Streams+missing > limits.MaxStreams {
		found = append(found, t.says(problem, "The account has %d of its %d streams, and Usher needs %d more", tier.Streams, limits.MaxStreams, missing).fix("Raise max_streams"))
	}
	if limits.MaxConsumers > 0 && limits.MaxConsumers < fewestConsumers {
		found = append(found, t.says(problem, "The account allows %d consumers, and each of Usher's processes needs one", limits.MaxConsumers).fix("Raise max_consumers"))
	}
	if limits.MaxStore >= 0 {
		found = append(found, checkRoom(t, "The account", tier.Store, limits.MaxStore, "the account's max_file")...)
	}
	return orElse(found, t.says(ok, "The account has room for the log and its snapshots"))
}

// checkRoom finds nothing while there is plenty.
func checkRoom(t topic, what string, used uint64, limit int64, setting string) []finding {
	f := t.says(warning, "%s holds %s of its %s, and once it is full nothing is admitted", what, bytesOf(used), bytesOf(limit)).
		fix("Raise %s, or shorten --log-retention", setting)
	if int64(used)+largestRecord > limit {
		f.Status = problem
	} else if float64(used) < nearlyFull*float64(limit) {
		return nil
	}
	return f.only()
}
