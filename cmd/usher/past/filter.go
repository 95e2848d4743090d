package past

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// filterFlags picks a part of the cluster.
type filterFlags struct{ namespace, queue, job string }

func (f *filterFlags) addFilter(cmd *cobra.Command, jobs bool) {
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "only this `namespace`")
	cmd.Flags().StringVar(&f.queue, "queue", "", "only the LocalQueues and the ClusterQueue of this `name`, or NAMESPACE/LOCALQUEUE")
	if jobs {
		cmd.Flags().StringVar(&f.job, "job", "", "only the jobs or Workloads of this `name`, or NAMESPACE/NAME")
	}
}

// filter returns nil if no flag is set.
func (f *filterFlags) filter() (_ *logv1.Filter, err error) {
	filter := &logv1.Filter{Namespace: f.namespace}
	if filter.Queue, err = qualify(&filter.Namespace, f.queue); err != nil {
		return nil, fmt.Errorf("--queue: %w", err)
	}
	if filter.Job, err = qualify(&filter.Namespace, f.job); err != nil {
		return nil, fmt.Errorf("--job: %w", err)
	}
	if proto.Size(filter) == 0 {
		return nil, nil
	}
	return filter, nil
}

// qualify returns the name in NAME or NAMESPACE/NAME, and sets the namespace.
func qualify(namespace *string, text string) (string, error) {
	switch in, name, qualified := strings.Cut(text, "/"); {
	case !qualified:
		return text, nil
	case in == "" || name == "" || strings.Contains(name, "/"):
		return "", fmt.Errorf("%q is neither NAME nor NAMESPACE/NAME", text)
	case *namespace != "" && *namespace != in:
		return "", fmt.Errorf("%q is not in namespace %s, which was also named", text, *namespace)
	default:
		*namespace = in
		return name, nil
	}
}
