package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/services/queuesync"
)

// userInfo is where NATS tells a user its own permissions. To try them would write to the log.
const userInfo = "$SYS.REQ.USER.INFO"

// createLog is all that sets visibility apart from an auditor, who only reads.
const createLog = "$JS.API.STREAM.CREATE." + eventlog.Stream

// publisher is a service, and the subjects that it publishes to, with ID and NAME for what varies.
type publisher struct {
	service  string
	subjects []string
}

func publishers() []publisher {
	const api = "$JS.API."
	log, bucket := logStream.name, snapshotStream.name
	following := []string{
		createLog, api + "STREAM.INFO." + log, api + "STREAM.MSG.GET." + log, api + "CONSUMER.LIST." + log,
		api + "STREAM.INFO." + bucket, api + "STREAM.MSG.GET." + bucket,
		api + "CONSUMER.CREATE." + log + ".NAME", api + "CONSUMER.MSG.NEXT." + log + ".NAME", api + "CONSUMER.DELETE." + log + ".NAME",
	}
	keeping := []string{
		api + "STREAM.PURGE." + log, api + "STREAM.CREATE." + bucket, api + "STREAM.PURGE." + bucket,
		"$O." + eventlog.Bucket + ".C.NAME", "$O." + eventlog.Bucket + ".M.NAME",
	}
	var shards []string
	for shard := range queuesync.Shards {
		shards = append(shards, eventlog.Subject("ID", eventlog.QueueSync(shard)))
	}
	return []publisher{
		{"ingest", slices.Concat(following, []string{eventlog.Subject("ID", eventlog.Ingest)})},
		{"admission", slices.Concat(following, keeping, []string{eventlog.Subject("ID", eventlog.Admission)})},
		{"visibility", following},
		{"queue-sync", slices.Concat(following, shards)},
	}
}

// isDeaf reports whether the user may not get answers, so that every later request would time out.
func isDeaf(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), "Subscription")
}

func (b *broker) checkPermissions(ctx context.Context) (_ finding, deaf bool) {
	const t topic = "rights"
	var answer struct {
		Data *server.UserInfo `json:"data"`
	}
	switch err := b.ask(ctx, func(ctx context.Context) error {
		reply, err := b.conn.RequestWithContext(ctx, userInfo, nil)
		if err != nil {
			return err
		}
		return json.Unmarshal(reply.Data, &answer)
	}); {
	case isDeaf(err):
		return t.says(problem, "This user cannot get answers: %v", err).fix("Allow it to subscribe to _INBOX.>"), true
	case errors.Is(err, nats.ErrPermissionViolation):
		return t.says(unknown, "This user may not ask what it may do").fix("Allow it to publish to %s", userInfo), false
	case err != nil:
		return t.says(unknown, "NATS does not say what this user may do: %v", err), false
	case answer.Data == nil:
		return t.says(unknown, "NATS does not say what this user may do"), false
	case answer.Data.Permissions == nil:
		return t.says(ok, "This user may do everything"), false
	}
	return judgePermissions(t, answer.Data.Permissions.Publish), false
}

// judgePermissions takes a user that may write in a service's role to be meant for that service.
func judgePermissions(t topic, permissions *server.SubjectPermission) finding {
	may := func(subject string) bool {
		matches := func(filter string) bool { return server.SubjectMatchesFilter(subject, filter) }
		return permissions == nil || (permissions.Allow == nil || slices.ContainsFunc(permissions.Allow, matches)) && !slices.ContainsFunc(permissions.Deny, matches)
	}
	var able, unable, lacking []string
	isRole := func(subject string) bool { return strings.HasPrefix(subject, "usher.") }
	for _, p := range publishers() {
		if slices.ContainsFunc(p.subjects, isRole) && !slices.ContainsFunc(p.subjects, func(s string) bool { return isRole(s) && may(s) }) {
			continue
		}
		denied := slices.DeleteFunc(slices.Clone(p.subjects), may)
		if lacking = append(lacking, denied...); len(denied) > 0 {
			unable = append(unable, p.service)
		} else {
			able = append(able, p.service)
		}
	}
	if slices.Equal(lacking, []string{createLog}) {
		return t.says(warning, "This user can read the log, and will do for no service").fix("If it is meant for visibility, allow it to publish to %s", createLog)
	} else if len(unable) > 0 {
		slices.Sort(lacking)
		return t.says(problem, "This user lacks subjects that are needed by %s", strings.Join(unable, ", ")).naming(slices.Compact(lacking)...).
			fix("Allow it to publish to them, with * for ID and NAME")
	}
	return t.says(ok, "This user will do for %s", strings.Join(able, ", "))
}
