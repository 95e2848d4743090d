// Package manifest works out, with no cluster, the fact that would be logged if a manifest were submitted.
//
// The rules are those that the webhook and ingest take from package frameworks. What is added
// here is the API server's part: reading the text, and the defaults and checks that bear on quota.
// The text is a tenant's, so reading it is bounded. Every error is the manifest's fault, and is
// meant for its author.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
)

// UID is that of every manifest's job. Kubernetes gives no object one like it.
const UID = "dry-run"

var (
	jobKind      = schema.GroupKind{Group: "batch", Kind: "Job"}
	cronJobKind  = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	workloadKind = kueue.SchemeGroupVersion.WithKind("Workload").GroupKind()
)

// Manifest is one job, and the objects that came with it.
type Manifest struct {
	// Namespace is the one that the job would be created in.
	Namespace string

	settings *config.Config
	kinds    []schema.GroupVersionKind // those that Usher can queue
	job      *document                 // of any kind at all, if it has none that Usher queues
	around   surroundings
	notes    []string
}

// Parse reads a manifest. The namespace may be empty, and must otherwise agree with the job's.
func Parse(text, namespace string, settings *config.Config) (*Manifest, error) {
	documents, err := split(text)
	if err != nil {
		return nil, err
	}
	m := &Manifest{settings: settings, kinds: []schema.GroupVersionKind{jobKind.WithVersion("v1"), cronJobKind.WithVersion("v1"), workloadKind.WithVersion("v1beta2")}}
	for _, d := range settings.Frameworks {
		m.kinds = append(m.kinds, schema.GroupVersionKind{Group: d.Group, Version: d.Version, Kind: d.Kind})
	}
	if m.job, err = m.findJob(documents); err != nil {
		return nil, err
	}
	if err := m.readMetadata(namespace); err != nil {
		return nil, fmt.Errorf("%s: %w", m.job, err)
	}
	for _, d := range documents {
		if d == m.job {
			continue
		}
		if used, err := m.around.add(d, m.Namespace); err != nil {
			return nil, fmt.Errorf("%s: %w", d, err)
		} else if !used {
			m.note("Only the job is tried, with its namespace's LimitRanges and its runtimes: %s was left out.", d)
		}
	}
	return m, nil
}

func (m *Manifest) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(m.notes, note) {
		m.notes = append(m.notes, note)
	}
}

func (m *Manifest) findJob(documents []*document) (job *document, err error) {
	var other *document
	for _, d := range documents {
		kind := d.GroupVersionKind()
		switch err := m.checkSpelling(kind); {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", d, err)
		case !m.isQueued(kind.GroupKind()):
			if other == nil && !surrounds(kind.GroupKind()) || m.settings.Gates(frameworks.NameOf(kind.GroupKind())) {
				other = d
			}
		case job != nil:
			return nil, fmt.Errorf("it has both %s and %s; try one at a time", job, d)
		default:
			job = d
		}
	}
	if job = cmp.Or(job, other); job == nil {
		return nil, errors.New("it has no job")
	}
	return job, nil
}

// checkSpelling finds what Kubernetes would refuse, and would here pass for a kind that runs without admission.
func (m *Manifest) checkSpelling(kind schema.GroupVersionKind) error {
	if len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0 {
		return fmt.Errorf("%.70q cannot be the name of a kind", kind.Kind)
	}
	for _, known := range m.kinds {
		// Other groups have kinds of these names too, but the core group has none.
		meant := strings.EqualFold(kind.Kind, known.Kind) && (kind.Group == known.Group || kind.Group == "")
		if meant && (kind.GroupKind() != known.GroupKind() || known.Group == jobKind.Group && kind != known) {
			return fmt.Errorf("it needs apiVersion %s and kind %s", known.GroupVersion(), known.Kind)
		}
	}
	return nil
}

func (m *Manifest) isQueued(kind schema.GroupKind) bool {
	return slices.ContainsFunc(m.kinds, func(known schema.GroupVersionKind) bool { return known.GroupKind() == kind })
}

func (m *Manifest) definition(kind schema.GroupKind) *kinds.Definition {
	for _, definition := range m.settings.Frameworks {
		if definition.Group == kind.Group && definition.Kind == kind.Kind {
			return definition
		}
	}
	return nil
}

// readMetadata gives the job what the API server would. It decodes the metadata of every
// kind, since one label that is not text would hide them all from an unstructured object.
func (m *Manifest) readMetadata(namespace string) error {
	object, err := decode[metav1.PartialObjectMetadata](map[string]any{"metadata": m.job.Object["metadata"]})
	if err != nil {
		return err
	}
	name, own := object.Name, object.Namespace
	if name == "" && object.GenerateName != "" {
		name = object.GenerateName[:min(len(object.GenerateName), 58)] + "xxxxx"
	}
	switch problems := validation.IsDNS1123Subdomain(name); {
	case name == "":
		return errors.New("metadata.name or metadata.generateName is required")
	case len(problems) > 0:
		return fmt.Errorf("its name %.70q: %s", name, problems[0])
	case own != "" && len(validation.IsDNS1123Label(own)) > 0:
		return fmt.Errorf("metadata.namespace cannot be the name of one: %.70q", own)
	case own != "" && namespace != "" && own != namespace:
		return fmt.Errorf(`metadata.namespace is %q, and parameter "namespace" is %q`, own, namespace)
	case own == "" && namespace == "":
		m.note("No namespace was given, so it is tried in %s.", metav1.NamespaceDefault)
	}
	m.Namespace = cmp.Or(own, namespace, metav1.NamespaceDefault)
	m.job.SetName(name)
	m.job.SetNamespace(m.Namespace)
	m.job.SetUID(UID)
	return nil
}
