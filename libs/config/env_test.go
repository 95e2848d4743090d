package config_test

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"usher.dev/usher/libs/config"
)

func TestFlagBeatsVariableBeatsDefault(t *testing.T) {
	flags := pflag.NewFlagSet("usher", pflag.ContinueOnError)
	listen, nats, dir := flags.String("listen", "default", ""), flags.String("nats-url", "default", ""), flags.String("data-dir", "default", "")
	t.Setenv("USHER_LISTEN", "variable")
	t.Setenv("USHER_NATS_URL", "variable")
	t.Setenv("USHER_DATA_DIR", "")
	if err := flags.Parse([]string{"--listen=flag"}); err != nil {
		t.Fatal(err)
	}
	if err := config.BindEnv(flags); err != nil {
		t.Fatal(err)
	}
	if *listen != "flag" || *nats != "variable" || *dir != "default" {
		t.Errorf("listen = %s, nats-url = %s, data-dir = %s", *listen, *nats, *dir)
	}
	if !flags.Changed("nats-url") {
		t.Error("a variable does not satisfy a required flag")
	}
}

func TestBadVariablesAreNamed(t *testing.T) {
	flags := pflag.NewFlagSet("usher", pflag.ContinueOnError)
	flags.Duration("grace", 0, "")
	flags.Int("max-shards", 0, "")
	t.Setenv("USHER_GRACE", "soon")
	t.Setenv("USHER_MAX_SHARDS", "many")
	err := config.BindEnv(flags)
	if err == nil {
		t.Fatal("no error")
	}
	wantLines(t, strings.Split(err.Error(), "\n"), []string{`USHER_GRACE: invalid argument "soon"`, `USHER_MAX_SHARDS: invalid argument "many"`})
}
