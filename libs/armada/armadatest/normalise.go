package armadatest

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	armadapb "usher.dev/usher/proto/armada"
)

// normalise returns the copy of a queue that Armada would store.
func (s *settings) normalise(sent *armadapb.Queue) (*armadapb.Queue, error) {
	queue := proto.CloneOf(sent)
	queue.ProtoReflect().SetUnknown(nil) // fields 5 and 9 are among these
	if future := FutureField(sent); s.newer && future != "" {
		SetFutureField(queue, future)
	}
	if s.older {
		queue.Labels, queue.Cordoned, queue.ResourceLimitsByPriorityClassName, queue.RetryPolicies = nil, false, nil, nil
	}

	owners := &armadapb.Queue_Permissions{Verbs: []string{"submit", "cancel", "preempt", "reprioritize", "watch"}}
	for _, name := range queue.GetUserOwners() {
		owners.Subjects = append(owners.Subjects, &armadapb.Queue_Permissions_Subject{Kind: "User", Name: name})
	}
	for _, name := range queue.GetGroupOwners() {
		owners.Subjects = append(owners.Subjects, &armadapb.Queue_Permissions_Subject{Kind: "Group", Name: name})
	}
	if len(owners.Subjects) > 0 {
		queue.Permissions = slices.Insert(queue.Permissions, 0, owners)
	}
	queue.UserOwners, queue.GroupOwners = nil, nil
	return queue, validate(queue)
}

func validate(queue *armadapb.Queue) error {
	if factor := queue.GetPriorityFactor(); factor < 1 { // NaN passes, as it does in Armada
		return status.Errorf(codes.InvalidArgument, "the priority factor is %v, which is below 1", factor)
	}
	for _, permission := range queue.GetPermissions() {
		for _, subject := range permission.GetSubjects() {
			if kind := subject.GetKind(); kind != "User" && kind != "Group" {
				return status.Errorf(codes.InvalidArgument, "a subject's kind is %q, and not User or Group", kind)
			}
		}
	}
	for key, value := range queue.GetLabels() {
		if key == "" || value == "" {
			return status.Errorf(codes.InvalidArgument, "the label %q=%q lacks a key or a value", key, value)
		}
	}
	return nil
}

// checkPolicies is what Armada leaves to its database.
func (s *settings) checkPolicies(queue *armadapb.Queue) error {
	policies := queue.GetRetryPolicies()
	for _, policy := range policies {
		if !slices.Contains(s.retryPolicies, policy) {
			return status.Errorf(codes.InvalidArgument, "there is no retry policy %q", policy)
		}
	}
	for i, policy := range policies {
		if slices.Contains(policies[:i], policy) {
			return status.Errorf(codes.Unavailable, "a second row for retry policy %q violates a key", policy)
		}
	}
	return nil
}

const futureField protowire.Number = 100

// SetFutureField gives a queue the field that only a Newer server knows, in place of any other unknown fields.
// Like every field, it is lost by a write that does not send it back.
func SetFutureField(queue *armadapb.Queue, value string) {
	queue.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, futureField, protowire.BytesType), value))
}

// FutureField returns what SetFutureField set, or nothing.
func FutureField(queue *armadapb.Queue) string {
	for unknown := queue.ProtoReflect().GetUnknown(); len(unknown) > 0; {
		number, _, length := protowire.ConsumeField(unknown)
		if number == futureField {
			value, _ := protowire.ConsumeString(unknown[protowire.SizeTag(number):])
			return value
		}
		unknown = unknown[length:]
	}
	return ""
}
