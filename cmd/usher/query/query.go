// Package query has the commands with which users ask Usher about jobs and queues.
//
// Answers go to standard output, and remarks about them to standard error. Whatever came
// from a server reaches either only through a page, an encoder or plainError, which disarm it.
package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/metadata"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/cmd/usher/query/client"
	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/config"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

// Commands returns them all, to be added to the root.
func Commands() []*cobra.Command {
	return []*cobra.Command{queuesCommand(), pendingCommand(), whyCommand(), sharesCommand(), tryCommand()}
}

// session is one run of a command: the flags that they all have, and its way to Usher.
type session struct {
	client.Config
	namespace     string
	allNamespaces bool
	format        terminal.Format

	api            visibilityv1.VisibilityServiceClient
	program        string // as the user types it
	stdin          io.Reader
	stdout, stderr io.Writer
}

// finish gives a command, which has its own flags already, the shared ones and its body.
func (s *session) finish(cmd *cobra.Command, namespaceUsage string, run func(ctx context.Context, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&s.namespace, "namespace", "n", "", namespaceUsage)
	s.format.Offer(cmd, "table", "json", "yaml")
	flags.StringVar(&s.Kubeconfig, "kubeconfig", "", "`file` to take a token and a namespace from, in place of $KUBECONFIG or ~/.kube/config")
	flags.StringVar(&s.Context, "context", "", "`name` of the kubeconfig's context, in place of its current one")
	// USHER_NAMESPACE and USHER_KUBECONFIG are the services' own, and a filter should be in plain sight.
	flags.VisitAll(config.Unbind)
	flags.StringVar(&s.Servers, "server", "", "`URL` of Usher, or several with commas between them (required)")
	flags.StringVar(&s.Token, "token", "", "Kubernetes bearer `token`, in place of the kubeconfig's")
	flags.StringVar(&s.TokenFile, "token-file", "", "`file` that holds the token")
	flags.StringVar(&s.CertificateAuthority, "certificate-authority", "", "`file` of the authority that signed the server's certificate, in place of the system's")
	flags.DurationVar(&s.Timeout, "request-timeout", 15*time.Second, "how long to wait for each answer")
	s.addCompletions(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return plainError(s.connected(cmd, func(ctx context.Context) error { return run(ctx, args) }))
	}
	return cmd
}

// finishList is finish for a command that lists all that the caller may see.
func (s *session) finishList(cmd *cobra.Command, run func(ctx context.Context) error) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("%q is not expected here: filters are flags; see `%s --help`", args[0], cmd.CommandPath())
		}
		return nil
	}
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "every namespace that you may see, which is the default; it overrides -n")
	return s.finish(cmd, "only this `namespace`", func(ctx context.Context, _ []string) error { return run(ctx) })
}

func (s *session) connected(cmd *cobra.Command, run func(context.Context) error) error {
	if s.allNamespaces { // as in kubectl
		s.namespace = ""
	}
	conn, err := client.Open(cmd.Context(), s.Config)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.api, s.program = visibilityv1.NewVisibilityServiceClient(conn), cmd.Root().DisplayName()
	s.stdin, s.stdout, s.stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	if len(validation.IsDNS1123Label(s.namespace)) > 0 { // none, or one that the server will refuse
		return run(cmd.Context())
	}
	// On a large cluster, this is how requests with no namespace of their own find the caller's.
	return run(metadata.AppendToOutgoingContext(cmd.Context(), access.NamespacesHeader, s.namespace))
}

// flagNames turns the API's words for a request's fields into ours.
var flagNames = strings.NewReplacer(
	`parameter "kind" must say which`, "say which with KIND/NAME",
	`parameter "localQueue" needs a "namespace"`, "--localqueue needs --namespace",
	`parameter "namespace" cannot be the name of one`, "no namespace can have this name",
	"in the header "+access.NamespacesHeader, "with --namespace",
	`parameter "namespace"`, "--namespace",
	`parameter "clusterQueue"`, "--clusterqueue",
	`parameter "localQueue"`, "--localqueue",
	`parameter "cohort"`, "--cohort",
	`parameter "kind"`, "the kind",
	`parameter "resource"`, "--resource",
	`parameter "name"`, "the name",
	`parameter "text"`, "the name",
	`parameter "manifest"`, "the manifest",
)

func plainError(err error) error {
	if _, answered := errors.AsType[terminal.ExitStatus](err); answered || err == nil {
		return err
	}
	lines := strings.Split(flagNames.Replace(err.Error()), "\n")
	return errors.New(strings.Join(each(lines, terminal.Harmless), "\n"))
}

func each[T, M any](items []T, convert func(T) M) []M {
	converted := make([]M, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
