package kubelet

import (
	"maps"
	"os"
	"regexp"
	"slices"
)

var refusal = regexp.MustCompile(`.*(cannot \w+ resource|Permissions Violation).*`)

// Refusals has a line for each container that has logged a lack of rights, in Kubernetes or in NATS.
func (k *Kubelet) Refusals() (lines []string) {
	for container, log := range k.readLogs() {
		if line := refusal.FindString(log); line != "" {
			lines = append(lines, container+" lacks a right: "+line)
		}
	}
	return lines
}

// readLogs returns all that the containers have written, by pod and container.
func (k *Kubelet) readLogs() map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	logs := map[string]string{}
	for name, path := range k.logs {
		data, _ := os.ReadFile(path)
		logs[name] = string(data)
	}
	return logs
}

func (k *Kubelet) showLogs() {
	const shown = 4000
	logs := k.readLogs()
	for _, name := range slices.Sorted(maps.Keys(logs)) {
		k.t.Logf("the log of %s ends:\n%s", name, logs[name][max(0, len(logs[name])-shown):])
	}
	for _, object := range k.pods.List() {
		if err := (&pod{Pod: object, kubelet: k}).missing(); err != nil {
			k.t.Logf("pod %s cannot start: %v", object.Name, err)
		}
	}
}
