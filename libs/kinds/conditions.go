package kinds

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

func hasCondition(object, name ref.Val) ref.Val {
	return types.Bool(trueCondition(object, name) != nil)
}

func conditionMessage(object, name ref.Val) ref.Val {
	message, _ := field(trueCondition(object, name), "message").(types.String)
	return message
}

// trueCondition returns the condition of that type if its status is True, or else nil.
func trueCondition(object, name ref.Val) ref.Val {
	conditions, ok := field(field(object, "status"), "conditions").(traits.Lister)
	if !ok {
		return nil
	}
	for each := conditions.Iterator(); each.HasNext() == types.True; {
		if condition := each.Next(); field(condition, "type") == name && field(condition, "status") == types.String("True") {
			return condition
		}
	}
	return nil
}

func field(parent ref.Val, name types.String) ref.Val {
	if fields, ok := parent.(traits.Mapper); ok {
		if value, found := fields.Find(name); found {
			return value
		}
	}
	return nil
}
