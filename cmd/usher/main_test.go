package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/process"
)

func TestBadInputStopsStartUpWithItsCause(t *testing.T) {
	isolate(t)
	t.Setenv("KUBECONFIG", "empty") // which must never be used
	write := func(path, content string) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"empty", "mine/kubeconfig", "project/env", "used/dev.json", "used/kubeconfig"} {
		write(name, "")
	}
	write("misspelt.yaml", "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nadmissionFairSharing: {usageHalfLife: 1h}\n")
	port, err := process.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	stores := fmt.Sprintf(" --listen 127.0.0.1:0 --nats-url nats://127.0.0.1:%[1]d --postgres-url postgres://127.0.0.1:%[1]d", port)

	for line, want := range map[string]string{
		"dev --data-dir d":                                                                        "--kubeconfig is required",
		"dev --kubeconfig empty":                                                                  "--data-dir is required",
		"dev --kubeconfig empty --data-dir d":                                                     "no current context",
		"dev --kubeconfig absent --data-dir d":                                                    "absent: no such file",
		"dev --kubeconfig empty --data-dir d --without sync":                                      "ingest, admission, visibility, queue-sync",
		"dev --kubeconfig empty --data-dir d --namespace Mine":                                    `--namespace "Mine"`,
		"dev --kubeconfig mine/kubeconfig --data-dir mine":                                        "would overwrite mine/kubeconfig",
		"dev --kubeconfig empty --data-dir project":                                               "would overwrite project/env",
		"dev --kubeconfig used/kubeconfig --data-dir used":                                        "name an administrator's",
		"dev --kubeconfig used/kubeconfig --data-dir d":                                           "name an administrator's",
		"dev --kubeconfig empty --data-dir d --armada-url grpc://127.0.0.1":                       "needs --armada-namespaces",
		"dev --kubeconfig empty --data-dir d --armada-namespaces a":                               "--armada-url is required",
		"dev --kubeconfig empty --data-dir d --armada-url grpc://127.0.0.1 --armada-namespaces *": `"*" is not the name of a namespace`,

		"serve":           "name a service",
		"serve scheduler": `no service "scheduler"`,
		"serve admission --log-retention 3months":                  "such as 30s, 5m, 12h or 90d",
		"serve admission --log-retention -1h":                      "at least 0s",
		"serve admission --snapshot-interval 0":                    "at least 1s",
		"serve visibility":                                         "--nats-url (or USHER_NATS_URL) is required",
		"serve admission --nats-url n":                             "--postgres-url (or USHER_POSTGRES_URL) is required",
		"serve admission --config misspelt.yaml":                   "misspelt.yaml:3: admissionFairSharing.usageHalfLife",
		"serve admission --log-format yaml":                        "must be text or json",
		"serve admission --log-level loud":                         "debug, info, warn or error",
		"serve admission" + stores + " --log-replicas 0":           "from 1 to 5",
		"serve admission" + stores + " --listen 8080":              "--listen",
		"serve admission" + stores + " --postgres-url postgres:::": "Postgres URL",
		"serve visibility" + stores:                                "needs a cluster to check its users' tokens: name the cluster with --kubeconfig",
		"serve visibility" + stores + " --tls-cert-dir mine":       "--tls-cert-dir: open mine/tls.crt",
		"serve ingest" + stores:                                    "name the cluster with --kubeconfig",
	} {
		root := rootCommand()
		root.SetArgs(strings.Fields(line))
		root.SetErr(io.Discard)
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("usher %s: got %v, want %q", line, err, want)
		}
	}
	if _, err := os.Stat("d"); err == nil {
		t.Error("a start that failed left a data directory behind")
	}
}

func TestTheManualNamesEveryFlagAndVariable(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		page := "docs/configuration.md"
		switch {
		case cmd.GroupID == "users":
			page = "docs/cli.md"
		case cmd.Name() == "simulate":
			page = "docs/simulation.md"
		case cmd.HasParent() && cmd.Parent().GroupID == "auditors":
			page = "docs/audit.md"
		}
		manual, err := os.ReadFile("../../" + page)
		if err != nil {
			t.Fatal(err)
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if strings.HasPrefix(flag.Name, "nats-") && cmd.Name() != "serve" {
				return // they mean the same everywhere
			}
			want := "`--" + flag.Name + "`"
			if config.IsBound(flag) {
				want = "| " + want + " | `" + config.EnvName(flag.Name) + "` |"
			}
			if !strings.Contains(string(manual), want) {
				t.Errorf("%s lacks %s", page, want)
			}
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(rootCommand())
}

func TestWebhooksStayOnLoopbackForAClusterOnLoopback(t *testing.T) {
	got, err := findWebhookEndpoint(t.Context(), &rest.Config{Host: "https://127.0.0.1:6443"}, "", 9443)
	if want := (webhookEndpoint{"127.0.0.1", "https://127.0.0.1:9443", "127.0.0.1:9443"}); err != nil || got != want {
		t.Errorf("got %v, %v", got, err)
	}
}
