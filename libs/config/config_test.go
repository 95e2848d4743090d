package config_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
)

// header takes lines 1 and 2.
const header = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"

var selectorsAsText = cmp.Transformer("String", func(s labels.Selector) string { return fmt.Sprint(s) })

// load reads contents from c.yaml, and returns the warnings and the lines of the error without the file's directory.
func load(t *testing.T, contents string) (cfg config.Config, warnings, problems []string) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "c.yaml")
	if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, warnings, err := config.Load(path)
	if err != nil {
		problems = strings.Split(err.Error(), "\n")
	}
	for _, lines := range [][]string{warnings, problems} {
		for i := range lines {
			lines[i] = strings.TrimPrefix(lines[i], dir+string(filepath.Separator))
		}
	}
	return cfg, warnings, problems
}

func wantLines(t *testing.T, got, parts []string) {
	t.Helper()
	if !slices.EqualFunc(got, parts, strings.Contains) {
		t.Errorf("got:\n\t%s\nwant lines with:\n\t%s", strings.Join(got, "\n\t"), strings.Join(parts, "\n\t"))
	}
}

func defaults() config.Config {
	return config.Config{
		ManagedJobsNamespaceSelector: labels.Everything(), BatchJobs: true, QPS: -1, Burst: 500, KueueLease: "c1f6bfd2.kueue.x-k8s.io", KueueNamespace: "kueue-system",
		PodsReady: &config.PodsReady{Timeout: 30 * time.Minute, RecoveryTimeout: 30 * time.Minute, BackoffBaseSeconds: 60, BackoffMaxSeconds: 3600},
	}
}

func TestNoFileMeansDefaults(t *testing.T) {
	got, warnings, err := config.Load("")
	if diff := cmp.Diff(defaults(), got, selectorsAsText); diff != "" || warnings != nil || err != nil {
		t.Errorf("warnings %q, error %v, config (-want +got):\n%s", warnings, err, diff)
	}
}

func TestMissingFile(t *testing.T) {
	if _, _, err := config.Load("testdata/absent.yaml"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent.yaml") {
		t.Errorf("got %v", err)
	}
}

func TestEveryKeyIsHonouredOrWarnedOf(t *testing.T) {
	got, warnings, err := config.Load("testdata/everything.yaml")
	if err != nil {
		t.Fatal(err)
	}
	selector, err := labels.Parse("tier=batch,team notin (infra)")
	if err != nil {
		t.Fatal(err)
	}
	want := config.Config{
		Namespace: "batch-system", ManageJobsWithoutQueueName: true, ManagedJobsNamespaceSelector: selector,
		BatchJobs: true, Gated: []string{"pod"}, LabelKeysToCopy: []string{"team", "example.com/project"}, QPS: 50.5, Burst: 100, KueueLease: "leader", KueueNamespace: "batch-system",
		FairSharing: &config.FairSharing{
			HalfLife: 36 * time.Hour, SamplingInterval: 30 * time.Second,
			ResourceWeights: map[string]float64{"cpu": 0.5, "memory": 1e-10, "ephemeral-storage": 0, "example.com/gpu": 40},
		},
		ShareStrategies: []config.ShareStrategy{config.LessThanOrEqualToFinalShare, config.LessThanInitialShare},
		PodsReady:       &config.PodsReady{Timeout: 10 * time.Minute, BlockAdmission: true, RequeueByCreation: true, BackoffBaseSeconds: 10, BackoffMaxSeconds: 600},
		Retention:       config.Retention{AfterFinished: new(time.Hour), AfterDeactivated: new(24 * time.Hour)},
		Metrics:         config.Metrics{ClusterQueueResources: true, LocalQueueSelector: labels.SelectorFromSet(labels.Set{"watched": "true"})},
		Resources: config.Resources{
			ExcludePrefixes: []string{"example.org/"},
			Transformations: map[corev1.ResourceName]config.Transformation{"example.com/slice": {
				Replace: true, MultiplyBy: "example.com/gpu", Outputs: corev1.ResourceList{"example.com/vram": resource.MustParse("5Gi")},
			}},
		},
	}
	if diff := cmp.Diff(want, got, selectorsAsText); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	wantLines(t, warnings, []string{
		" integrations.externalFrameworks: ignored",
		" webhook: ignored: use --webhook-listen and --webhook-cert-dir", " internalCertManagement: ignored", " tls: ignored",
		" health: ignored", " metrics.bindAddress: ignored", " metrics.customLabels: ignored", " pprofBindAddress: ignored", " visibilityServer: ignored",
		" controller: ignored", " featureGates.PartialAdmission: ignored",
		" resources.deviceClassMappings: ignored", " multiKueue: ignored",
	})
}

func TestTheManualSaysWhatBecomesOfEveryKey(t *testing.T) {
	manual, err1 := os.ReadFile("../../docs/kueue-compatibility.md")
	everything, err2 := os.ReadFile("testdata/everything.yaml")
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(manual), "## Configuration keys")
	_, settings, _ := strings.Cut(string(everything), header)
	// A key is listed whole, or each of the keys inside it is.
	var outer string
	keys := regexp.MustCompile(`(?m)^(  )?(\w+):(.?)`).FindAllStringSubmatch(settings, -1)
	for _, key := range keys {
		path, hasValue := outer+"."+key[2], key[3] != ""
		if key[1] == "" {
			if outer, path = key[2], key[2]; !hasValue {
				continue
			}
		}
		if !strings.Contains(table, "`"+outer+"`") && !strings.Contains(table, "`"+path+"`") {
			t.Errorf("%s is not listed", path)
		}
	}
	if len(keys) == 0 {
		t.Error("found no keys")
	}
}

func TestSettings(t *testing.T) {
	sharing := func(weights map[string]float64) func(*config.Config) {
		return func(c *config.Config) {
			c.FairSharing = &config.FairSharing{HalfLife: 168 * time.Hour, SamplingInterval: 5 * time.Minute, ResourceWeights: weights}
		}
	}
	unchanged := func(*config.Config) {}
	neverWait := func(c *config.Config) { c.PodsReady = nil }
	for _, test := range []struct {
		yaml     string
		want     func(*config.Config)
		warnings []string
	}{
		{"", unchanged, nil},
		{"webhook:\nnamespace: null\nresources: {excludeResourcePrefixes: []}", unchanged, nil},
		{"managedJobsNamespaceSelector: {}", unchanged, nil},
		{"integrations: {}", unchanged, nil},
		{"integrations: {frameworks: []}", func(c *config.Config) { c.BatchJobs = false }, []string{"batch/job is not listed"}},
		{"clientConnection: {qps: 20}", func(c *config.Config) { c.QPS = 20 }, nil},
		{"clientConnection: {burst: 20}", func(c *config.Config) { c.Burst = 20 }, []string{"clientConnection.burst: ignored"}},
		{"featureGates: {DisableWaitForPodsReady: false}", unchanged, nil},
		{"featureGates: {DisableWaitForPodsReady: true}", neverWait, nil},
		{"featureGates: {DisableWaitForPodsReady: true}\nwaitForPodsReady: {timeout: 1m}", neverWait, []string{"c.yaml:4: waitForPodsReady: ignored"}},
		{"waitForPodsReady: {timeout: 0s}", unchanged, []string{"zero means the default of 30m"}},
		{"waitForPodsReady: {timeout: 1m}", func(c *config.Config) { c.PodsReady.Timeout, c.PodsReady.RecoveryTimeout = time.Minute, time.Minute }, nil},
		{"waitForPodsReady: {recoveryTimeout: 2500000h}", func(c *config.Config) { c.PodsReady.RecoveryTimeout = 876000 * time.Hour }, nil},
		{"waitForPodsReady: {requeuingStrategy: {backoffLimitCount: 0}}", func(c *config.Config) { c.PodsReady.BackoffLimit = new(int32) }, nil},
		{"objectRetentionPolicies: {workloads: {afterFinished: 0s}}", func(c *config.Config) { c.Retention.AfterFinished = new(time.Duration) }, nil},
		{"resources: {quotaCheckStrategy: IgnoreUndeclared}", func(c *config.Config) { c.Resources.IgnoreUndeclared = true }, nil},
		{"fairSharing:", unchanged, []string{"fairSharing: has no value, so it is off"}},
		{"fairSharing: {preemptionStrategies: [LessThanInitialShare]}", func(c *config.Config) { c.ShareStrategies = []config.ShareStrategy{config.LessThanInitialShare} }, nil},
		{"admissionFairSharing:", unchanged, []string{"c.yaml:3: admissionFairSharing: has no value, so fair sharing is off"}},
		{"admissionFairSharing: {}", sharing(nil), nil},
		{"admissionFairSharing: {resourceWeights: {}}", sharing(nil), nil},
		{"admissionFairSharing: {usageHalfLifeTime: 0s}", sharing(nil), []string{"Usher uses 168h"}},
		{"admissionFairSharing: &loop {<<: *loop}", sharing(nil), nil},
		{
			"admissionFairSharing: {resourceWeights: {cpu: 1, memory: 4, ephemeral-storage: 0}}",
			sharing(map[string]float64{"cpu": 1, "memory": 4, "ephemeral-storage": 0}),
			[]string{`1Gi costs as much as 4.29e+09 of cpu and swamps the rest; write "memory: 3.73e-09" to make 1Gi cost 4`},
		},
		{
			"admissionFairSharing: {resourceWeights: {cpu: 1, memory: 3.73e-09, ephemeral-storage: 0}}",
			sharing(map[string]float64{"cpu": 1, "memory": 3.73e-09, "ephemeral-storage": 0}), nil,
		},
		{
			"admissionFairSharing: {resourceWeights: {Memory: 0}}", sharing(map[string]float64{"Memory": 0}),
			[]string{`no such resource (did you mean "memory"?)`, "ephemeral-storage is not listed", "memory is not listed"},
		},
		{"admissionFairSharing: {resourceWeights: {cpu: 0, memory: 1}}", sharing(map[string]float64{"cpu": 0, "memory": 1}), nil},
	} {
		t.Run(test.yaml, func(t *testing.T) {
			got, warnings, problems := load(t, header+test.yaml)
			if problems != nil {
				t.Fatal(problems)
			}
			want := defaults()
			test.want(&want)
			if diff := cmp.Diff(want, got, selectorsAsText); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			wantLines(t, warnings, test.warnings)
		})
	}
}

func TestWaysToSaveOneFile(t *testing.T) {
	const plain = header + "manageJobsWithoutQueueName: true\nclientConnection:\n  qps: 20\n  burst: 1000\n"
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(plain)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	want := defaults()
	want.ManageJobsWithoutQueueName, want.QPS, want.Burst = true, 20, 1000
	for name, contents := range map[string]string{
		"plain":             plain,
		"byte order mark":   "\ufeff" + plain,
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16LE":          utf16(unicode.LittleEndian),
		"UTF-16BE":          utf16(unicode.BigEndian),
		"quotes":            strings.NewReplacer("true", `"true"`, "20", "'20'", "1000", `"1000"`).Replace(plain),
		"other spellings":   strings.NewReplacer("true", "Yes", "20", "20.0", "1000", "1_000").Replace(plain),
		"empty documents":   "---\n# settings\n---\n" + plain + "---\n",
		"merged keys":       strings.Replace(plain, "  qps: 20", "  <<: [{qps: 20, burst: 1}, {qps: 1}]", 1),
		"odd space in note": plain + "# no\u00a0break\n",
		"JSON": `{"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration",` +
			"\n\t" + `"manageJobsWithoutQueueName": true, "clientConnection": {"qps": 20, "burst": 1000}}`,
	} {
		got, warnings, problems := load(t, contents)
		if diff := cmp.Diff(want, got, selectorsAsText); diff != "" || warnings != nil || problems != nil {
			t.Errorf("%s: warnings %q, problems %q, config (-want +got):\n%s", name, warnings, problems, diff)
		}
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, _, problems := load(t, header+`admissionFairSharing:
  usageHalflifeTime: 1h
  usageSamplingInterval: 7d
  resourceWeights: {cpu: -1}
namespace: a
namespace: b
`)
	want := []string{
		`c.yaml:4: admissionFairSharing.usageHalflifeTime: unknown key (did you mean "usageHalfLifeTime"?); ` +
			"the keys here are resourceWeights, usageHalfLifeTime, usageSamplingInterval",
		`c.yaml:5: admissionFairSharing.usageSamplingInterval: the largest unit of a duration is the hour; for "7d" write 168h`,
		`c.yaml:6: admissionFairSharing.resourceWeights.cpu: must be a finite number, zero or more, such as 4 or 0.5, but is "-1"`,
		"c.yaml:8: namespace: already set on line 7; a key may appear once",
	}
	if diff := cmp.Diff(want, problems); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadSettings(t *testing.T) {
	for yaml, want := range map[string]string{
		"colour: blue":                                           "colour: unknown key; the keys here are admissionFairSharing, apiVersion,",
		"waitForPodsReady: {timeuot: 5m}":                        `waitForPodsReady.timeuot: unknown key (did you mean "timeout"?)`,
		"resources: {quotaCheckStrategy: Block}":                 "it must be one of BlockUndeclared, IgnoreUndeclared",
		"integrations: {frameworks: [batch/jobs]}":               `frameworks[0]: unknown value "batch/jobs" (did you mean "batch/job"?)`,
		"integrations: {frameworks: batch/job}":                  `must be a list, but is "batch/job"`,
		"integrations: {labelKeysToCopy: [a b]}":                 "labelKeysToCopy[0]: must be a label key",
		"namespace: Batch":                                       "must be a namespace name",
		"manageJobsWithoutQueueName: 1":                          `must be true or false, but is "1"`,
		"clientConnection: {qps: 0}":                             "or -1 for no limit",
		"clientConnection: {qps: 1e40}":                          "or -1 for no limit",
		"clientConnection: {qps: 5, burst: 1.5}":                 "must be a whole number from 1",
		"admissionFairSharing: true":                             "must be a mapping",
		"admissionFairSharing: {<<: 1}":                          "<<: unknown key",
		"admissionFairSharing: {usageHalfLifeTime: -1h}":         "must not be negative",
		"admissionFairSharing: {usageHalfLifeTime: 3600}":        "must be a duration in h, m, s or ms",
		"admissionFairSharing: {usageHalfLifeTime: 2 weeks}":     "write 336h",
		"admissionFairSharing: {usageSamplingInterval: 0}":       "must be more than zero",
		"admissionFairSharing: {resourceWeights: {cpu: .inf}}":   "must be a finite number",
		"admissionFairSharing: {resourceWeights: {cpu: NaN}}":    "must be a finite number",
		"admissionFairSharing: {resourceWeights: {cpu: }}":       "but is empty",
		"admissionFairSharing: {resourceWeights: {my gpu: 1}}":   "not a resource name",
		"managedJobsNamespaceSelector: {matchLabels: {a: [b]}}":  "matchLabels.a: must be a label value",
		"managedJobsNamespaceSelector: {matchExpressions: [{}]}": "needs both a key and an operator",

		"managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: In}]}":                  "needs at least one entry in values",
		"managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}": "takes no values",

		"fairSharing: {}":                                        "needs preemptionStrategies",
		"waitForPodsReady: {timeout: -1m}":                       "must not be negative",
		"resources: {excludeResourcePrefixes: ['']}":             "must be the start of a resource name",
		"resources: {transformations: [{outputs: {a: 1}}]}":      "needs an input",
		"resources: {transformations: [{input: a}, {input: a}]}": "transformations[1]: a is the input of an earlier",

		"resources: {transformations: [{input: a, outputs: {pods: 1}}]}":                           "reserved for counting pods",
		"resources: {transformations: [{input: a, outputs: {b: 1e999999999}}]}":                    "between -1e18 and 1e18",
		"resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}":          "cannot be combined",
		"fairSharing: {preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}": "in that order",
	} {
		t.Run(yaml, func(t *testing.T) {
			_, _, problems := load(t, header+yaml)
			wantLines(t, problems, []string{want})
			wantLines(t, problems, []string{"c.yaml:3: "})
		})
	}
}

func TestFilesThatAreNotAConfiguration(t *testing.T) {
	for name, test := range map[string]struct {
		contents string
		want     []string
	}{
		"empty":          {"# nothing\n", []string{"c.yaml: the file is empty"}},
		"two documents":  {header + "---\n" + header, []string{"c.yaml:4: the file has 2 YAML documents"}},
		"a list":         {"- a\n", []string{"must hold keys and values"}},
		"ConfigMap":      {"apiVersion: v1\nkind: ConfigMap\ndata: {}\n", []string{"c.yaml:2: kind: this is a ConfigMap"}},
		"another kind":   {"kind: ClusterQueue\nspec: {}\n", []string{`must be Configuration, but is "ClusterQueue"`}},
		"v1beta1":        {strings.Replace(header, "beta2", "beta1", 1), []string{"v1beta1 is not supported"}},
		"another group":  {strings.Replace(header, "config.", "", 1), []string{"apiVersion: must be config.kueue.x-k8s.io/v1beta2"}},
		"no header":      {"namespace: a\n", []string{"apiVersion: missing", "kind: missing"}},
		"tab":            {header + "webhook:\n\tport: 1\n", []string{"c.yaml:4: not valid YAML", "c.yaml:4: this line is indented with a tab"}},
		"no-break space": {header + "\u00a0\u00a0namespace: a\n", []string{"unknown key", "c.yaml:3: this line has a no-break space"}},
		"code fence":     {"```yaml\n" + header + "```\n", []string{"not valid YAML", "c.yaml:1: this line is a Markdown code fence"}},
		"Latin-1":        {header + "# caf\xe9\n", []string{"c.yaml:3: this line is not valid UTF-8"}},
		"bare UTF-16":    {"k\x00:\x00", []string{"UTF-16 without a byte order mark"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, problems := load(t, test.contents)
			wantLines(t, problems, test.want)
		})
	}
}
