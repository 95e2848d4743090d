package doctor

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/config"
)

// loadConfiguration falls back on the defaults if the file is faulty, so that the other checks can go on.
func (o *options) loadConfiguration(defaultNamespace string) (config.Config, finding) {
	const t topic = "file"
	settings, warnings, err := config.Load(o.configFile)
	verdict := t.says(ok, "Usher honours all of %s", o.configFile)
	if err != nil {
		settings, _, _ = config.Load("")
		verdict = t.says(problem, "No service would start with %s; the other checks assume the defaults", o.configFile).
			naming(strings.Split(err.Error(), "\n")...).fix("Mend it; docs/configuration.md lists the keys")
	} else if len(warnings) > 0 {
		verdict = t.says(warning, "Some settings have no effect, or not the one that you may expect").
			naming(warnings...).fix("Remove those that you can do without")
	}
	settings.Namespace = cmp.Or(o.namespace, settings.Namespace, defaultNamespace)
	return settings, verdict
}

func checkNamespace(namespace string) error {
	if problems := validation.IsDNS1123Label(namespace); namespace != "" && len(problems) > 0 {
		return fmt.Errorf("--namespace %q: %s", namespace, strings.Join(problems, "; "))
	}
	return nil
}
