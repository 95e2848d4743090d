package scheduler_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/datadriven"
	"k8s.io/apimachinery/pkg/api/resource"

	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// args are the words after a verb: word, key=value or key=(value, value). A verb
// takes those that it knows, and any that are left over fail the script.
type args struct {
	t     failer
	where string
	rest  []datadriven.CmdArg
}

func parseArgs(t failer, position, line string) (verb string, a *args) {
	verb, rest, err := datadriven.ParseLine(line)
	a = &args{t, position + ": " + line, rest}
	a.check(err)
	return verb, a
}

func (a *args) failf(format string, args ...any) {
	a.t.Fatalf("%s: %s", a.where, fmt.Sprintf(format, args...))
}

func (a *args) check(err error) {
	if err != nil {
		a.failf("%v", err)
	}
}

func (a *args) done() {
	if len(a.rest) > 0 {
		a.failf("unknown argument %s", a.rest[0])
	}
}

// name takes the first word.
func (a *args) name() string {
	if len(a.rest) == 0 || a.rest[0].Vals != nil {
		a.failf("a name is missing")
	}
	name := a.rest[0].Key
	a.rest = a.rest[1:]
	return name
}

// names takes all the words that are left, and spells a1..3 out as a1 a2 a3.
func (a *args) names() []string {
	var names []string
	for len(a.rest) > 0 && a.rest[0].Vals == nil {
		first, last, isRange := strings.Cut(a.name(), "..")
		if !isRange {
			names = append(names, first)
			continue
		}
		stem := strings.TrimRight(first, "0123456789")
		for i := a.integer(first[len(stem):]); i <= a.integer(last); i++ {
			names = append(names, fmt.Sprint(stem, i))
		}
	}
	return names
}

func (a *args) list(key string) (values []string, found bool) {
	i := slices.IndexFunc(a.rest, func(arg datadriven.CmdArg) bool { return arg.Key == key })
	if i < 0 {
		return nil, false
	}
	values = a.rest[i].Vals
	a.rest = slices.Delete(a.rest, i, i+1)
	return values, true
}

func (a *args) value(key string) (value string, found bool) {
	values, found := a.list(key)
	return strings.Join(values, ", "), found
}

func (a *args) has(key string) bool {
	_, found := a.list(key)
	return found
}

// flag sets a field for "key", clears it for "key=no", and otherwise leaves it.
func (a *args) flag(key string, field *bool) {
	if value, found := a.value(key); found {
		*field = value != "no"
	}
}

func (a *args) factor(key string, field **float64) {
	if value, found := a.value(key); found {
		*field = new(a.float(value))
	}
}

func (a *args) nanos(key string, field *int64) {
	if value, found := a.value(key); found {
		*field = int64(a.duration(value))
	}
}

// remaining takes everything that is left.
func (a *args) remaining() []datadriven.CmdArg {
	rest := a.rest
	a.rest = nil
	return rest
}

func (a *args) integer(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	a.check(err)
	return int32(n)
}

func (a *args) float(text string) float64 {
	f, err := strconv.ParseFloat(text, 64)
	a.check(err)
	return f
}

func (a *args) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	a.check(err)
	return d
}

func (a *args) amount(name, text string) int64 {
	q, err := resource.ParseQuantity(text)
	a.check(err)
	amount, _ := quota.FromQuantity(name, q)
	return amount
}

// pairs reads key=value items.
func pairs(items []string) map[string]string {
	m := map[string]string{}
	for _, item := range items {
		key, value, _ := strings.Cut(item, "=")
		m[key] = value
	}
	return m
}

// selector reads requirements such as "zone In a b".
func selector(items []string) *logv1.Selector {
	s := &logv1.Selector{}
	for _, item := range items {
		words := strings.Fields(item)
		s.Requirements = append(s.Requirements, &logv1.Requirement{Key: words[0], Operator: words[1], Values: words[2:]})
	}
	return s
}

// tolerations reads "key=value", "key>number", "key" or "*", each with an optional ":effect".
func tolerations(items []string) []*logv1.Toleration {
	var all []*logv1.Toleration
	for _, item := range items {
		item, effect, _ := strings.Cut(item, ":")
		t := &logv1.Toleration{Key: strings.TrimPrefix(item, "*"), Operator: "Exists", Effect: effect}
		if i := strings.IndexAny(item, "=>"); i >= 0 {
			t.Key, t.Operator, t.Value = item[:i], map[byte]string{'=': "Equal", '>': "Gt"}[item[i]], item[i+1:]
		}
		all = append(all, t)
	}
	return all
}
