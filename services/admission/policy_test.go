package admission

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/scheduler"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestTheConfigurationReachesThePolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(`
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
waitForPodsReady:
  timeout: 1m
  recoveryTimeout: 2m
  blockAdmission: true
  requeuingStrategy: {timestamp: Creation, backoffLimitCount: 3, backoffBaseSeconds: 4, backoffMaxSeconds: 5}
objectRetentionPolicies: {workloads: {afterFinished: 0s, afterDeactivatedByKueue: 1h}}
resources: {quotaCheckStrategy: IgnoreUndeclared}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, _, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	want := &logv1.Policy{
		SchedulerVersion: scheduler.Version,
		ShareStrategies: []logv1.ShareStrategy{
			logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_OR_EQUAL_TO_FINAL, logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_INITIAL,
		},
		PodsReady: &logv1.PodsReady{
			TimeoutNanos: int64(time.Minute), RecoveryTimeoutNanos: int64(2 * time.Minute), BlockAdmission: true,
			RequeueByCreation: true, BackoffLimit: new(int32(3)), BackoffBaseSeconds: 4, BackoffMaxSeconds: 5,
		},
		IgnoreUndeclared: true, KeepFinishedNanos: new(int64), KeepDeactivatedNanos: new(int64(time.Hour)),
	}
	if got := (Config{Kueue: settings}).policy(); !proto.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
