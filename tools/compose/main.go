// Compose is the program behind those services of compose.yaml that neither Usher nor a third party
// provides. Its one argument names the service. Each can be run again on the same volumes.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// These agree with compose.yaml.
const (
	clusterDir  = "/cluster"  // a volume with the control plane's keys and an administrator's kubeconfig
	usherDir    = "/usher"    // a volume with the services' kubeconfig and certificates
	hostDir     = "/host"     // where the user finds a kubeconfig
	examplesDir = "/examples" // the checkout's

	apiServerURL   = "https://kube-apiserver:6443"
	ingestHost     = "ingest"
	visibilityHost = "visibility"
	namespace      = "usher-system"
)

var services = map[string]func(context.Context) error{
	"credentials": writeCredentials,
	"install":     installUsher,
	"queues":      openQueues,
	"teams":       submitJobs,
	"gateway":     serveGateway,
}

func main() {
	if len(os.Args) != 2 || services[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: compose SERVICE, which is one of", slices.Sorted(maps.Keys(services)))
		os.Exit(2)
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := services[os.Args[1]](ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}
