package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/services/admission"
	"usher.dev/usher/services/ingest"
	"usher.dev/usher/services/queuesync"
	"usher.dev/usher/services/queuesync/armadasync"
)

const defaultNamespace = "usher-system"

// settings is all that any service can be told. `usher serve` takes it from flags,
// and `usher dev` works most of it out.
type settings struct {
	listen               string
	tlsCertDir           string
	pprofListen          string
	configFile           string
	namespace            string
	topologyOnQuotaAlone bool
	observe              bool
	kubeconfig           string
	postgresURL          string
	log                  eventlog.Config
	upkeep               eventlog.Upkeep
	webhookListen        string
	conversionListen     string
	webhookCertDir       string
	kueueAPIListen       string
	kueueAPICertDir      string
	armada               armadaSettings
	driftInterval        time.Duration

	kueue config.Config // from configFile

	// Only `usher dev` sets these.
	awaitSync      bool
	asksNoToken    bool
	kueueAPISocket net.Listener // in place of kueueAPIListen
}

// service is one of the four.
type service struct {
	name, summary string
	leads         bool // it needs Postgres, for its lock
	run           func(context.Context, *host.Service, *settings) error
}

var services = []service{
	{"ingest", "Turn the cluster into facts, and serve the webhooks", true, runIngest},
	{"admission", "Decide which workloads start and stop", true, runAdmission},
	{"visibility", "Serve the dashboard and its API", false, runVisibility},
	{"queue-sync", "Make the cluster and Armada match the log", true, runQueueSync},
}

func serviceNames() []string {
	var names []string
	for _, s := range services {
		names = append(names, s.name)
	}
	return names
}

func runIngest(ctx context.Context, service *host.Service, s *settings) error {
	cluster, err := s.cluster(service)
	if err != nil {
		return err
	}
	return ingest.Run(ctx, ingest.Config{
		Service: service, Log: s.log, PostgresURL: s.postgresURL, Cluster: cluster, Kueue: s.kueue, Observe: s.observe,
		WebhookAddress: s.webhookListen, ConversionAddress: s.conversionListen, WebhookCertDir: s.webhookCertDir, AwaitSync: s.awaitSync,
	})
}

func runAdmission(ctx context.Context, service *host.Service, s *settings) error {
	return admission.Run(ctx, admission.Config{
		Service: service, Log: s.log, PostgresURL: s.postgresURL, Upkeep: s.upkeep,
		Kueue: s.kueue, TopologyOnQuotaAlone: s.topologyOnQuotaAlone, Observe: s.observe,
	})
}

func runQueueSync(ctx context.Context, service *host.Service, s *settings) error {
	if s.observe {
		service.Logger.Info("queue-sync has nothing to do in observe mode")
		service.Ready()
		<-ctx.Done()
		return nil
	}
	cluster, err := s.cluster(service)
	if err != nil {
		return err
	}
	client, err := s.armada.dialIfSet()
	if err != nil {
		return err
	} else if client != nil {
		defer client.Close()
	}
	return queuesync.Run(ctx, queuesync.Config{
		Service: service, Log: s.log, PostgresURL: s.postgresURL, Cluster: cluster,
		Frameworks: s.kueue.Frameworks, Gated: s.kueue.Gated, LabelKeysToCopy: s.kueue.LabelKeysToCopy,
		Armada: armadasync.Config{Client: client, Namespaces: s.armada.namespaces, Interval: s.driftInterval},
	})
}

// addSharedFlags adds the flags that mean the same to `serve` and `dev`.
func (s *settings) addSharedFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8080", "`address` for /healthz, /readyz, /metrics and the dashboard")
	flags.StringVar(&s.tlsCertDir, "tls-cert-dir", "", "`directory` with a tls.crt and tls.key for --listen, which is otherwise plain HTTP")
	flags.StringVar(&s.pprofListen, "pprof-listen", "", "`address` at which to serve Go's profiles, to anyone who can reach it")
	flags.StringVar(&s.configFile, "config", "", "Kueue Configuration `file` (v1beta2)")
	flags.StringVar(&s.namespace, "namespace", "", "Usher's own `namespace`, which it never manages; if unset, the Configuration's or "+defaultNamespace)
	flags.BoolVar(&s.observe, "observe", false, "run beside Kueue: record what it does, decide nothing, and write nothing to the cluster")
	flags.BoolVar(&s.topologyOnQuotaAlone, "topology-on-quota-alone", false, "admit work that asks for topology-aware placement, without that placement")
	flags.Var(newDuration(&s.upkeep.SnapshotInterval, 5*time.Minute, time.Second), "snapshot-interval", "how often admission writes a snapshot")
	flags.Var(newDuration(&s.upkeep.Retention, 0, 0), "log-retention", "age from which admission drops records, such as 90d; 0 keeps them all")
	s.armada.addFlags(flags)
	flags.Var(newDuration(&s.driftInterval, 30*time.Second, 100*time.Millisecond), "armada-drift-interval", "how often queue-sync compares Armada's queues with their resources")
}

// load reads the Configuration file, and says what in it has no effect.
func (s *settings) load() error {
	kueue, warnings, err := config.Load(s.configFile)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		slog.Warn(warning)
	}
	s.namespace = cmp.Or(s.namespace, kueue.Namespace, defaultNamespace)
	if problems := validation.IsDNS1123Label(s.namespace); len(problems) > 0 {
		return fmt.Errorf("--namespace %q: %s", s.namespace, strings.Join(problems, "; "))
	}
	s.kueue, s.kueue.Namespace = kueue, s.namespace
	return nil
}

func (s *settings) cluster(service *host.Service) (*rest.Config, error) {
	cluster, err := kube.LoadConfig(s.kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster.QPS, cluster.Burst, cluster.UserAgent = s.kueue.QPS, s.kueue.Burst, "usher-"+service.Name
	return cluster, nil
}
