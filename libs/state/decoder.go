package state

import (
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// decoder gives what proto.Unmarshal would, in less time and memory. It reads the fields that
// nearly every job's facts and admission have, and gives equal demands, admissions and names one
// copy between them. Any other field is left to the library, so a new one needs nothing here.
type decoder struct {
	words      pool[string]
	demands    pool[*logv1.Demand]
	admissions pool[*logv1.Admission]
	// failed says that the input is malformed, or repeats a message that would have to be merged.
	// The library then reads all of it, so that what is an error is for it alone to say.
	failed bool
}

// decode fills m, which must be empty, with read.
func decode[M proto.Message](d *decoder, data []byte, m M, read func(*decoder, []byte, M)) error {
	if read(d, data, m); !d.failed {
		return nil
	}
	d.failed = false
	return proto.Unmarshal(data, m)
}

func (d *decoder) record(data []byte, r *logv1.Record) {
	for f := d.fields(data); f.next(); {
		switch f.tag {
		case tag{1, varint}:
			r.Format = uint32(f.number)
		case tag{2, varint}:
			r.TimeUnixNano = int64(f.number)
		case tag{5, delimited}:
			r.Events = append(r.Events, d.event(f.content))
		default:
			f.mergeInto(r)
		}
	}
}

func (d *decoder) event(data []byte) *logv1.Event {
	e := &logv1.Event{}
	for f := d.fields(data); f.next(); {
		d.failIf(e.Kind != nil)
		switch f.tag {
		case tag{2, delimited}:
			e.Kind = &logv1.Event_Observed{Observed: d.object(f.content)}
		case tag{3, delimited}:
			e.Kind = &logv1.Event_Gone{Gone: d.gone(f.content)}
		case tag{8, delimited}:
			e.Kind = &logv1.Event_Admitted{Admitted: d.admitted(f.content)}
		default:
			if !d.failed { // or the library might merge into a shared message
				f.mergeInto(e)
			}
		}
	}
	return e
}

func (d *decoder) object(data []byte) *logv1.Object {
	// Most objects are workloads, and one allocation is less for the collector to trace than three.
	all := &struct {
		object   logv1.Object
		kind     logv1.Object_Workload
		workload logv1.Workload
	}{}
	o := &all.object
	var uid, name, version, workloadName []byte
	for f := d.fields(data); f.next(); {
		switch f.tag {
		case tag{1, delimited}:
			uid = d.valid(f.content)
		case tag{2, delimited}:
			o.Namespace = d.word(f.content)
		case tag{3, delimited}:
			name = d.valid(f.content)
		case tag{4, delimited}:
			version = d.valid(f.content)
		case tag{11, delimited}:
			d.failIf(all.kind.Workload != nil)
			o.Kind, all.kind.Workload = &all.kind, &all.workload
			workloadName = d.workload(f.content, &all.workload)
		default:
			f.mergeInto(o)
		}
	}
	// Four strings would each be rounded up to a size that the allocator has.
	rest := string(uid) + string(name) + string(version) + string(workloadName)
	o.Uid, rest = rest[:len(uid)], rest[len(uid):]
	o.Name, rest = rest[:len(name)], rest[len(name):]
	o.Version, all.workload.WorkloadName = rest[:len(version)], rest[len(version):]
	return o
}

// workload leaves it to the caller to set the name that it returns.
func (d *decoder) workload(data []byte, w *logv1.Workload) (workloadName []byte) {
	for f := d.fields(data); f.next(); {
		switch f.tag {
		case tag{1, delimited}:
			w.Framework = d.word(f.content)
		case tag{2, delimited}:
			workloadName = d.valid(f.content)
		case tag{3, varint}:
			w.CreatedUnix = int64(f.number)
		case tag{4, delimited}:
			d.failIf(w.Demand != nil)
			w.Demand = d.demands.get(f.content, func() (*logv1.Demand, bool) { return unmarshal(d, f.content, &logv1.Demand{}) })
		case tag{6, delimited}:
			w.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: d.word(f.content)}
		case tag{11, varint}:
			w.StampEpoch = f.number
		case tag{12, varint}:
			w.Running = f.number != 0
		default:
			f.mergeInto(w)
		}
	}
	return workloadName
}

func (d *decoder) gone(data []byte) *logv1.Gone {
	g := &logv1.Gone{}
	for f := d.fields(data); f.next(); {
		if f.tag == (tag{1, delimited}) {
			g.Uid = d.text(f.content)
		} else {
			f.mergeInto(g)
		}
	}
	return g
}

func (d *decoder) admitted(data []byte) *logv1.Admitted {
	a := &logv1.Admitted{}
	for f := d.fields(data); f.next(); {
		switch f.tag {
		case tag{1, delimited}:
			a.Uid = d.text(f.content)
		case tag{2, varint}:
			a.Epoch = f.number
		case tag{3, delimited}:
			d.failIf(a.Admission != nil)
			a.Admission = d.admissions.get(f.content, func() (*logv1.Admission, bool) { return unmarshal(d, f.content, &logv1.Admission{}) })
		case tag{5, fixed64}:
			a.Score = new(math.Float64frombits(f.number))
		default:
			f.mergeInto(a)
		}
	}
	return a
}

func (d *decoder) snapshot(data []byte, s *logv1.Snapshot) {
	for f := d.fields(data); f.next(); {
		if f.tag == (tag{14, delimited}) {
			s.Workloads = append(s.Workloads, d.workloadState(f.content))
		} else {
			f.mergeInto(s)
		}
	}
}

func (d *decoder) workloadState(data []byte) *logv1.WorkloadState {
	w := &logv1.WorkloadState{}
	for f := d.fields(data); f.next(); {
		switch f.tag {
		case tag{1, delimited}:
			d.failIf(w.Object != nil)
			w.Object = d.object(f.content)
		case tag{2, varint}:
			w.Arrival = f.number
		case tag{3, varint}:
			w.Revision = f.number
		default:
			f.mergeInto(w)
		}
	}
	return w
}

func (d *decoder) fields(data []byte) fields { return fields{rest: data, failed: &d.failed} }

func (d *decoder) failIf(failed bool) { d.failed = d.failed || failed }

func (d *decoder) valid(text []byte) []byte {
	d.failIf(!utf8.Valid(text))
	return text
}

func (d *decoder) text(data []byte) string { return string(d.valid(data)) }

// word is text that many workloads have in common.
func (d *decoder) word(data []byte) string {
	return d.words.get(data, func() (string, bool) { return d.text(data), !d.failed })
}

func unmarshal[M proto.Message](d *decoder, data []byte, m M) (_ M, ok bool) {
	d.failIf(proto.Unmarshal(data, m) != nil)
	return m, !d.failed
}

// forget keeps the pools in proportion to the number of workloads, since they cannot tell
// what is still in use.
func (d *decoder) forget(workloads int) {
	most := 256<<10 + 64*workloads
	d.words.limit(most)
	d.demands.limit(most)
	d.admissions.limit(most)
}

// pool holds values by their encoding.
type pool[V any] struct {
	values map[string]V
	bytes  int // of its keys
}

func (p *pool[V]) get(encoded []byte, parse func() (value V, ok bool)) V {
	value, found := p.values[string(encoded)]
	if found {
		return value
	}
	value, ok := parse()
	if ok {
		if p.values == nil {
			p.values = map[string]V{}
		}
		p.values[string(encoded)], p.bytes = value, p.bytes+len(encoded)
	}
	return value
}

func (p *pool[V]) limit(bytes int) {
	if p.bytes > bytes {
		*p = pool[V]{}
	}
}
