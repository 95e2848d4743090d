package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/config"
)

// loadConfiguration falls back on the defaults if the file is faulty, so that the other checks can go on.
func (o *options) loadConfiguration(defaultNamespace string) (config.Config, finding) {
	settings, warnings, err := config.Load(o.configFile)
	if err != nil {
		settings, _, _ = config.Load("")
	}
	settings.Namespace = cmp.Or(o.namespace, settings.Namespace, defaultNamespace)
	return settings, judgeConfiguration("file", o.configFile, warnings, err)
}

func judgeConfiguration(t topic, name string, warnings []string, err error) finding {
	switch {
	case err != nil:
		return t.says(problem, "No service would start with %s; the other checks assume the defaults", name).
			naming(strings.Split(err.Error(), "\n")...).fix("Mend it; docs/configuration.md lists the keys")
	case len(warnings) > 0:
		return t.says(warning, "Some settings in %s have no effect, or not the one that you may expect", name).
			naming(warnings...).fix("Remove those that you can do without")
	}
	return t.says(ok, "Usher honours all of %s", name)
}

// The Helm chart keeps the services' Configuration here.
const (
	installedConfigMap = "usher-config"
	installedKey       = "config.yaml"
)

// useInstalledConfiguration is for a run without --config, where the defaults would take enabled kinds for disabled.
func (c *cluster) useInstalledConfiguration(ctx context.Context) []finding {
	const t topic = "configuration"
	name := "ConfigMap " + c.settings.Namespace + "/" + installedConfigMap
	installed, err := c.client.CoreV1().ConfigMaps(c.settings.Namespace).Get(ctx, installedConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return t.says(unknown, "The other checks assume the defaults: %v", err).fix("Give Usher's Configuration with --config, if it has one").only()
	}
	settings, warnings, err := config.Parse(installedKey, []byte(installed.Data[installedKey]))
	if err == nil {
		settings.Namespace, c.settings = c.settings.Namespace, &settings
	}
	return judgeConfiguration(t, name, warnings, err).only()
}

func checkNamespace(namespace string) error {
	if problems := validation.IsDNS1123Label(namespace); namespace != "" && len(problems) > 0 {
		return fmt.Errorf("--namespace %q: %s", namespace, strings.Join(problems, "; "))
	}
	return nil
}
