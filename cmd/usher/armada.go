package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/config"
	armadapb "usher.dev/usher/proto/armada"
)

func armadaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "armada", Short: "Compare Armada's queues with Queue resources", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(armadaDiffCommand(), armadaExportCommand())
	return cmd
}

// addNamespaceFlag adds kubectl's. USHER_NAMESPACE is Usher's own, which is another matter.
func addNamespaceFlag(flags *pflag.FlagSet, namespace *string, usage string) {
	flags.StringVarP(namespace, "namespace", "n", "", usage)
	config.Unbind(flags.Lookup("namespace"))
}

func checkNamespace(flag, namespace string) error {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("%s: %q is not the name of a namespace", flag, namespace)
	}
	return nil
}

// armadaSettings say which Armada there is, and whose resources count.
type armadaSettings struct {
	armada.Config
	namespaces []string
}

func (a *armadaSettings) addFlags(flags *pflag.FlagSet) {
	a.AddFlags(flags)
	flags.StringSliceVar(&a.namespaces, "armada-namespaces", nil, "`namespaces` whose Queue resources are honoured, separated by commas")
}

func (a *armadaSettings) dial() (*armada.Client, error) {
	for i := range a.namespaces {
		a.namespaces[i] = strings.TrimSpace(a.namespaces[i])
		if err := checkNamespace("--armada-namespaces", a.namespaces[i]); err != nil {
			return nil, err
		}
	}
	slices.Sort(a.namespaces)
	a.namespaces = slices.Compact(a.namespaces)
	return armada.Dial(a.Config)
}

// dialIfSet returns queue-sync's client, or nil if no flag speaks of Armada.
func (a *armadaSettings) dialIfSet() (*armada.Client, error) {
	switch {
	case len(a.environment()) == 0:
		return nil, nil
	case a.URL != "" && len(a.namespaces) == 0:
		return nil, errors.New("--armada-url needs --armada-namespaces: whoever may write a Queue in one of those sets its priority and permissions")
	}
	return a.dial()
}

// environment returns, by flag, those that are set, in a form that holds in any directory.
func (a *armadaSettings) environment() map[string]string {
	absolute := func(path string) string {
		if whole, err := filepath.Abs(path); err == nil && path != "" {
			return whole
		}
		return path
	}
	env := map[string]string{
		"armada-url": a.URL, "armada-namespaces": strings.Join(a.namespaces, ","),
		"armada-ca-file": absolute(a.CAFile), "armada-basic-auth-dir": absolute(a.BasicAuthDir), "armada-token-file": absolute(a.TokenFile),
		"armada-oidc-issuer": a.OIDCIssuer, "armada-oidc-client-dir": absolute(a.OIDCClientDir), "armada-oidc-scopes": strings.Join(a.OIDCScopes, ","),
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// listArmada returns its queues by name.
func listArmada(ctx context.Context, client *armada.Client) (map[string]*armadapb.Queue, error) {
	listing, err := client.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the queues of %s: %w", client.Server(), err)
	}
	return queues.ByName(listing), nil
}
