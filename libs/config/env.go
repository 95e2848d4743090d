package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// EnvName returns the environment variable that stands for a flag: USHER_NATS_URL for nats-url.
func EnvName(flag string) string {
	return "USHER_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

const unbound = "usher.dev/unbound"

// Unbind leaves a flag without a variable.
func Unbind(flag *pflag.Flag) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[unbound] = nil
}

// IsBound reports whether a flag has a variable.
func IsBound(flag *pflag.Flag) bool {
	_, found := flag.Annotations[unbound]
	return !found
}

// BindEnv fills each flag that was not on the command line from its variable, and marks it as changed.
// An empty variable counts as unset. Call it after parsing.
func BindEnv(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := EnvName(flag.Name)
		setting := os.Getenv(variable)
		if flag.Changed || setting == "" || !IsBound(flag) {
			return
		}
		if err := flags.Set(flag.Name, setting); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return errors.Join(errs...)
}
