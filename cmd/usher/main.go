// Command usher decides which batch jobs on a Kubernetes cluster may start.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	_ "time/tzdata" // the image has no time zones

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"usher.dev/usher/cmd/usher/doctor"
	"usher.dev/usher/cmd/usher/past"
	"usher.dev/usher/cmd/usher/query"
	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/config"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := commandFor(os.Args)
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[terminal.ExitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		reportFailure(root, err)
		os.Exit(1)
	}
}

// commandFor goes by the name that the program was run under, which is how kubectl finds
// a plugin and its completion.
func commandFor(args []string) *cobra.Command {
	program, args := strings.TrimSuffix(filepath.Base(args[0]), ".exe"), args[1:]
	root := rootCommand()
	switch program {
	case "kubectl_complete-usher":
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
		fallthrough
	case "kubectl-usher":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl usher"}
		root.CompletionOptions.DisableDefaultCmd = true // kubectl's own script does it
		for _, cmd := range root.Commands() {
			cmd.Example = strings.ReplaceAll(cmd.Example, " usher ", " kubectl usher ")
		}
	}
	root.SetArgs(args)
	return root
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "usher",
		Short:         "Usher decides which batch jobs on a Kubernetes cluster may start",
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := config.BindEnv(cmd.Flags()); err != nil {
				return err
			}
			startLogging(cmd)
			return nil
		},
	}
	addLogFlags(root.PersistentFlags())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	addGroup(root, "users", "Ask about jobs and queues:", query.Commands()...)
	addGroup(root, "auditors", "Read the log:", past.Commands()...)
	addGroup(root, "operators", "Run Usher:", armadaCommand(), devCommand(), doctor.Command(defaultNamespace), frameworksCommand(),
		handbackCommand(), historyCommand(), migrateCommand(), readyCommand(), serveCommand(), setupCommand(), uninstallCommand())
	root.AddCommand(versionCommand())
	nameVariables(root)
	return root
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = id
		root.AddCommand(cmd)
	}
}

// nameVariables adds each flag's environment variable to its help.
func nameVariables(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if config.IsBound(flag) {
			flag.Usage += " [$" + config.EnvName(flag.Name) + "]"
		}
	})
	for _, child := range cmd.Commands() {
		nameVariables(child)
	}
}
