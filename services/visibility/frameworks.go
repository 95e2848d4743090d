package visibility

import (
	"cmp"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// The tones of a row, which are classes in style.css.
const (
	toneGood  = "good"
	toneQuiet = "quiet"
	toneWarn  = "warn"
	toneBad   = "bad"
)

// frameworkStates gives each state its name in the API and its tone on the page. Most
// clusters run few of the operators, so one that is not installed is no cause for alarm.
var frameworkStates = map[logv1.FrameworkState]struct{ name, tone string }{
	logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE:     {"Available", toneGood},
	logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED: {"NotInstalled", toneQuiet},
	logv1.FrameworkState_FRAMEWORK_STATE_STARTING:      {"Starting", toneQuiet},
	logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN:     {"Forbidden", toneBad},
	logv1.FrameworkState_FRAMEWORK_STATE_NOT_SERVED:    {"NotServed", toneBad},
	logv1.FrameworkState_FRAMEWORK_STATE_FAILING:       {"Failing", toneBad},
	logv1.FrameworkState_FRAMEWORK_STATE_UNSUPPORTED:   {"Unsupported", toneWarn},
	logv1.FrameworkState_FRAMEWORK_STATE_DISABLED:      {"Disabled", toneWarn},
}

func listFrameworks(s *state.State, q query) (*visibilityv1.ListFrameworksResponse, *visibilityv1.Error) {
	names := s.Frameworks()
	list := &visibilityv1.ListFrameworksResponse{Log: logPosition(s), Total: int32(len(names)), Offset: int32(q.offset), Limit: int32(q.limit)}
	for i := range q.size(len(names)) {
		name := names[q.offset+i]
		list.Items = append(list.Items, describeFramework(name, s.Framework(name)))
	}
	return list, nil
}

func describeFramework(name string, f *logv1.Framework) *visibilityv1.Framework {
	return &visibilityv1.Framework{
		Name:       name,
		Kind:       f.Kind,
		ApiVersion: f.ApiVersion,
		State:      cmp.Or(frameworkStates[f.State].name, "Unknown"), // to us, and not to a newer ingest
		Message:    f.Message,
	}
}

// kindOf returns the kind of object that was submitted. If ingest has not said
// which that is, the framework's name still tells two jobs of one name apart.
func kindOf(s *state.State, w *state.Workload) string {
	switch w.Fact.Framework {
	case "":
		return string(state.KindWorkload)
	case "batch/job":
		return string(state.KindJob)
	}
	return cmp.Or(s.Framework(w.Fact.Framework).GetKind(), w.Fact.Framework)
}

type frameworkRow struct {
	*visibilityv1.Framework
	Words, Tone string
}

type frameworkTable []frameworkRow

func readFrameworks(s *state.State) (table frameworkTable) {
	for _, name := range s.Frameworks() {
		f := s.Framework(name)
		table = append(table, frameworkRow{describeFramework(name, f), state.DescribeFrameworkState(f.State), cmp.Or(frameworkStates[f.State].tone, toneWarn)})
	}
	return table
}

// Broken counts those that are installed and wanted, and do not work.
func (t frameworkTable) Broken() (n int32) {
	for _, row := range t {
		if row.Tone == toneBad {
			n++
		}
	}
	return n
}
