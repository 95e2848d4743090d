package query

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/config"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// completionLimit is how long a shell may hang on a tab.
const completionLimit = 3 * time.Second

// completer returns what may stand in a place. It need not leave out what does not begin with typed.
type completer func(ctx context.Context, typed string) ([]string, error)

func (s *session) addCompletions(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for flag, complete := range map[string]cobra.CompletionFunc{
		"filename":     cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt),
		"namespace":    s.completing(s.namespaceNames),
		"localqueue":   s.completing(s.localQueueNames),
		"clusterqueue": s.completing(s.clusterQueueNames),
		"cohort":       s.completing(s.cohortNames),
		"kind":         s.completing(s.kindNames),
		"resource":     s.completing(s.resourceNames),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete) // it fails for a flag that this command lacks
	}
}

// completing offers nothing if the server cannot be asked, as a shell has nowhere to say why.
func (s *session) completing(complete completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		err := config.BindEnv(cmd.Flags()) // cobra runs no hooks for the command that it completes
		if s.Unattended = true; err == nil {
			err = s.connected(cmd, func(ctx context.Context) (err error) {
				ctx, cancel := context.WithTimeout(ctx, completionLimit)
				defer cancel()
				names, err = complete(ctx, typed)
				return err
			})
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			return name == "" || !strings.HasPrefix(name, typed) || terminal.Harmless(name) != name
		})
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) jobNames(ctx context.Context, typed string) ([]string, error) {
	name, qualified := typed, strings.Contains(typed, "/")
	if qualified {
		_, name, _ = strings.Cut(typed, "/")
	}
	found, err := list(ctx, s.api.SearchWorkloads, &visibilityv1.SearchWorkloadsRequest{Namespace: s.namespace, Text: "/" + name}, pageSize)
	return each(found.items, func(w *visibilityv1.Workload) string {
		if qualified {
			return nameOf(w)
		}
		return w.Name
	}), err
}

func (s *session) namespaceNames(ctx context.Context, _ string) ([]string, error) {
	found, err := list(ctx, s.api.ListLocalQueues, &visibilityv1.ListLocalQueuesRequest{}, 0)
	return each(found.items, (*visibilityv1.LocalQueue).GetNamespace), err
}

func (s *session) localQueueNames(ctx context.Context, _ string) ([]string, error) {
	found, err := list(ctx, s.api.ListLocalQueues, &visibilityv1.ListLocalQueuesRequest{Namespace: s.namespace}, 0)
	return each(found.items, (*visibilityv1.LocalQueue).GetName), err
}

func (s *session) clusterQueueNames(ctx context.Context, _ string) ([]string, error) {
	found, err := list(ctx, s.api.ListClusterQueues, &visibilityv1.ListClusterQueuesRequest{Namespace: s.namespace}, 0)
	return each(found.items, (*visibilityv1.ClusterQueue).GetName), err
}

func (s *session) resourceNames(ctx context.Context, _ string) (names []string, _ error) {
	found, err := list(ctx, s.api.ListClusterQueues, &visibilityv1.ListClusterQueuesRequest{Namespace: s.namespace}, 0)
	for _, cq := range found.items {
		names = append(names, each(cq.Quotas, (*visibilityv1.Quota).GetResource)...)
	}
	return names, err
}

func (s *session) cohortNames(ctx context.Context, _ string) ([]string, error) {
	found, err := list(ctx, s.api.ListCohorts, &visibilityv1.ListCohortsRequest{}, 0)
	return each(found.items, (*visibilityv1.Cohort).GetName), err
}

func (s *session) kindNames(ctx context.Context, _ string) ([]string, error) {
	found, err := s.api.ListFrameworks(ctx, &visibilityv1.ListFrameworksRequest{})
	return append(each(found.GetItems(), (*visibilityv1.Framework).GetKind), "Workload"), err
}
