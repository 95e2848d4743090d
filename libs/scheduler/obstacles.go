package scheduler

import (
	"fmt"
	"strings"

	"usher.dev/usher/libs/quota"
)

// obstacles is what stood in one pod set's way. A nil one records nothing, so the
// deciding path pays for no text.
type obstacles struct {
	// everyGroup looks on past the first resource group that has no flavor for it.
	everyGroup bool

	podSet     string
	found      []string // lacks and exclusions, in the order of the flavors
	lacks      []Lack
	exclusions []string
}

func (o *obstacles) exclude(format, first, second string) {
	if o != nil {
		phrase := fmt.Sprintf(format, first, second)
		o.found, o.exclusions = append(o.found, phrase), append(o.exclusions, phrase)
	}
}

func (o *obstacles) lack(node *quota.Node, key quota.Key, need int64) {
	format := "request for %s exceeds all that the ClusterQueue has and may borrow of flavor %s"
	switch {
	case need <= node.Potential(key):
		format = "insufficient unused quota for %s in flavor %s"
	case node.Parent == nil:
		format = "request for %s exceeds the whole quota of flavor %s"
	}
	o.found, o.lacks = append(o.found, fmt.Sprintf(format, key.Resource, key.Flavor)), append(o.lacks, Lack{Key: key, Need: need})
}

func (o *obstacles) diagnosis(obstacle Obstacle, restraint string) Diagnosis {
	d := pending(obstacle, "couldn't assign flavors to pod set %s: %s", o.podSet, strings.Join(o.found, ", "))
	if restraint != "" {
		d.Message += ". " + restraint
	}
	d.PodSet, d.Lacks, d.Exclusions, d.Restraint = o.podSet, o.lacks, o.exclusions, restraint
	return d
}
