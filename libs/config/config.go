// Package config reads Usher's settings: Kueue's Configuration file, and flags given as environment variables.
//
// The file is checked against the whole of Kueue v0.19's schema, the parts that Usher does not act on included,
// so that a misspelt key is never mistaken for a setting that is merely ignored.
package config

import (
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/kinds"
)

const (
	defaultHalfLife         = 168 * time.Hour
	defaultSamplingInterval = 5 * time.Minute
	defaultBurst            = 500
	unlimitedQPS            = -1
)

// DefaultKueueLease is the name of the Lease that Kueue's leader holds, unless the file gives another.
const DefaultKueueLease = "c1f6bfd2.kueue.x-k8s.io"

// DefaultKueueNamespace is where that Lease is, unless the file says otherwise.
const DefaultKueueNamespace = "kueue-system"

// Config is the part of Kueue's Configuration that Usher honours.
type Config struct {
	// Namespace is Usher's own namespace, or "" if the file does not name one.
	Namespace string
	// ManageJobsWithoutQueueName holds back jobs that name no queue, too.
	ManageJobsWithoutQueueName bool
	// ManagedJobsNamespaceSelector picks the namespaces whose jobs are managed. It is never nil.
	ManagedJobsNamespaceSelector labels.Selector
	// BatchJobs says whether batch/v1 Jobs are managed.
	BatchJobs bool
	// BatchControllers is nil unless the file says who makes their pods. See JobControllers.
	BatchControllers []string
	// Frameworks are the other kinds that are managed, sorted by name.
	Frameworks []*kinds.Definition
	// Gated are the enabled integrations whose pods a scheduling gate holds, sorted.
	Gated []string
	// Unsupported are the frameworks that the file names and Usher lacks, sorted.
	Unsupported []string
	// LabelKeysToCopy are the labels that a Workload takes from its job.
	LabelKeysToCopy []string
	// QPS and Burst limit requests to the API server, as in rest.Config. A negative QPS means no limit.
	QPS   float32
	Burst int
	// FairSharing is nil unless the file has an admissionFairSharing block.
	FairSharing *FairSharing
	// ShareStrategies is empty unless the file has a fairSharing block.
	ShareStrategies []ShareStrategy
	// PodsReady is nil if a feature gate turns it off.
	PodsReady *PodsReady
	Retention Retention
	Resources Resources
	Metrics   Metrics
	// KueueLease is the name of Kueue's leader Lease. Usher decides nothing while that is live.
	KueueLease string
	// KueueNamespace is the only one in which that Lease counts, since a tenant can make one in their own.
	KueueNamespace string
}

// FairSharing configures admission fair sharing.
type FairSharing struct {
	// HalfLife and SamplingInterval are both positive.
	HalfLife, SamplingInterval time.Duration
	// ResourceWeights is nil if the file gives none. Each is finite and not negative.
	ResourceWeights map[string]float64
}

// Load reads the Configuration at path, or returns the defaults if path is empty.
// The error lists every problem in the file, one per line. Warnings name the settings that
// have no effect, or not the one that their author is likely to expect.
func Load(path string) (cfg Config, warnings []string, err error) {
	if path == "" {
		return defaults(), nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, nil, fmt.Errorf("reading the configuration file: %w", err)
	}
	return Parse(path, data)
}

// Parse is Load for a file that has been read.
func Parse(name string, data []byte) (cfg Config, warnings []string, err error) {
	cfg = defaults()
	found := &findings{file: name}
	readDocument(data, configurationForm, schema(&cfg), found)
	if err := found.err(); err != nil {
		return Config{}, nil, err
	}
	return cfg, found.lines(found.warnings), nil
}

func defaults() Config {
	return Config{
		ManagedJobsNamespaceSelector: labels.Everything(),
		BatchJobs:                    true,
		QPS:                          unlimitedQPS,
		Burst:                        defaultBurst,
		PodsReady:                    defaultPodsReady(),
		KueueLease:                   DefaultKueueLease,
		KueueNamespace:               DefaultKueueNamespace,
	}
}
