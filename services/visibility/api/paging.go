package api

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"hash/fnv"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const (
	defaultLimit = 100
	// maxLimit bounds the time for which one request holds up the fold.
	maxLimit = 1000
)

type listRequest interface {
	proto.Message
	GetLimit() int32
	GetPageToken() string
}

// pager is one page's place in a listing. A token holds keys and no offsets, so
// it means the same after the list has changed, and to any replica.
type pager struct {
	limit int
	list  uint32
	// after is nil on the first page.
	after *visibilityv1.PageToken
}

func newPager(r listRequest) (pager, error) {
	p := pager{limit: min(cmp.Or(int(r.GetLimit()), defaultLimit), maxLimit), list: hashList(r.ProtoReflect())}
	if r.GetPageToken() == "" {
		return p, nil
	}
	p.after = &visibilityv1.PageToken{}
	data, err := base64.RawURLEncoding.DecodeString(r.GetPageToken())
	if err != nil || proto.Unmarshal(data, p.after) != nil || p.after.List != p.list {
		return p, invalid(`parameter "pageToken" does not come from this list with these filters`)
	}
	return p, nil
}

// hashList covers the method and its filters, which are its strings.
func hashList(request protoreflect.Message) uint32 {
	hash, fields := fnv.New32a(), request.Descriptor().Fields()
	fmt.Fprint(hash, request.Descriptor().Name())
	for i := range fields.Len() {
		if field := fields.Get(i); field.Kind() == protoreflect.StringKind && field.Name() != "page_token" && request.Has(field) {
			fmt.Fprintf(hash, " %d=%q", field.Number(), request.Get(field).String())
		}
	}
	return hash.Sum32()
}

func (p pager) encode(token *visibilityv1.PageToken) string {
	token.List = p.list
	data, err := proto.Marshal(token)
	if err != nil {
		panic(err) // its names came out of other messages
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

// key is an item's place in a list that is sorted by names, and then by a number.
type key struct {
	names  []string
	number uint64
}

func (p pager) passed(k key) bool {
	return p.after != nil && cmp.Or(slices.Compare(k.names, p.after.Names), cmp.Compare(k.number, p.after.Number)) <= 0
}

// cut returns a page of items, which come in the order of their keys, and counts them all.
func cut[T any](p pager, items iter.Seq[T], keyOf func(T) key) (page []T, total int32, next string) {
	for item := range items {
		switch total++; {
		case next != "":
		case len(page) == p.limit:
			last := keyOf(page[len(page)-1])
			next = p.encode(&visibilityv1.PageToken{Names: last.names, Number: last.number})
		case len(page) > 0 || !p.passed(keyOf(item)):
			page = append(page, item)
		}
	}
	return page, total, next
}

func filter[T any](items iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		items(func(item T) bool { return !keep(item) || yield(item) })
	}
}

func each[T, M any](items []T, describe func(T) M) []M {
	described := make([]M, len(items))
	for i, item := range items {
		described[i] = describe(item)
	}
	return described
}
