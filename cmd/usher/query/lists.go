package query

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// pageSize is the most that the API gives at once.
const pageSize = 1000

type listPage[T any] interface {
	GetLog() *visibilityv1.LogPosition
	GetItems() []T
	GetNextPageToken() string
}

// listing is a list's pages put together. Its log position and total are those of the first.
type listing[T any] struct {
	log   *visibilityv1.LogPosition
	total int32
	items []T
}

// list follows a method's page tokens to the end, or to limit items unless that is zero.
func list[T any, R proto.Message, P listPage[T]](ctx context.Context, method func(context.Context, R, ...grpc.CallOption) (P, error), request R, limit int) (all listing[T], err error) {
	message := request.ProtoReflect()
	set := func(field protoreflect.Name, value any) {
		message.Set(message.Descriptor().Fields().ByName(field), protoreflect.ValueOf(value))
	}
	for {
		size := pageSize
		if limit > 0 {
			size = min(size, limit-len(all.items))
		}
		set("limit", int32(size))
		page, err := method(ctx, request)
		if err != nil {
			return all, err
		}
		if all.log == nil {
			all.log = page.GetLog()
			if counted, ok := any(page).(interface{ GetTotal() int32 }); ok {
				all.total = counted.GetTotal()
			}
		}
		if all.items = append(all.items, page.GetItems()...); page.GetNextPageToken() == "" || limit > 0 && len(all.items) >= limit {
			return all, nil
		}
		set("page_token", page.GetNextPageToken())
	}
}
