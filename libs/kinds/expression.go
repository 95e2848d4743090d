package kinds

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
)

// The limits are in CEL's units, about one for each step. A timeout would let two replicas read one object differently.
// They are low because counting takes time that grows with the square of a comprehension's length.
const (
	expressionCostLimit = 50_000
	readingCostLimit    = 250_000
)

var errTooCostly = errors.New("costs too much to evaluate on an object of this size")

// Result is what an Expression can give.
type Result interface {
	bool | int64 | string | map[string]any | []any
}

// Expression is compiled CEL.
type Expression[T Result] struct{ program cel.Program }

var environments = map[Wildcard]func() (*cel.Env, error){
	NoWildcard: environment(),
	EachItem:   environment(cel.Variable("item", cel.DynType), cel.Variable("key", cel.IntType)),
	EachKey:    environment(cel.Variable("item", cel.DynType), cel.Variable("key", cel.StringType)),
}

func environment(variables ...cel.EnvOption) func() (*cel.Env, error) {
	return sync.OnceValues(func() (*cel.Env, error) {
		object := cel.MapType(cel.StringType, cel.DynType)
		ofCondition := []*cel.Type{object, cel.StringType}
		return cel.NewEnv(append(variables,
			cel.Variable("object", object),
			cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
			ext.Bindings(), ext.Lists(), ext.Math(), ext.Strings(),
			cel.Function("hasCondition", cel.Overload("has_condition", ofCondition, cel.BoolType, cel.BinaryBinding(hasCondition))),
			cel.Function("conditionMessage", cel.Overload("condition_message", ofCondition, cel.StringType, cel.BinaryBinding(conditionMessage))),
		)...)
	})
}

// Compile checks an expression over object and, under a wildcard, over item and key. Its error is one line.
func Compile[T Result](source string, under Wildcard) (*Expression[T], error) {
	env, err := environments[under]()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, explain(issues.Errors()[0])
	}
	// The type of an object's field is known only when it is read.
	if got, want := ast.OutputType(), celType[T](); got.Kind() != types.DynKind && !want.IsAssignableType(got) {
		return nil, fmt.Errorf("must give %s, but gives %s", want, got)
	}
	program, err := env.Program(ast, cel.CostLimit(expressionCostLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, err
	}
	return &Expression[T]{program}, nil
}

func explain(issue *cel.Error) error {
	message := strings.Join(strings.Fields(strings.TrimSuffix(issue.Message, " (in container '')")), " ")
	place := fmt.Sprintf("column %d", issue.Location.Column()+1)
	if line := issue.Location.Line(); line > 1 {
		place = fmt.Sprintf("line %d, %s", line, place)
	}
	return fmt.Errorf("not valid CEL, at its %s: %s", place, message)
}

func celType[T Result]() *cel.Type {
	switch any(*new(T)).(type) {
	case bool:
		return cel.BoolType
	case int64:
		return cel.IntType
	case string:
		return cel.StringType
	case []any:
		return cel.ListType(cel.DynType)
	default:
		return cel.MapType(cel.DynType, cel.DynType)
	}
}

// A scope is the variables of an expression, and what the reading has spent so far.
type scope struct {
	variables map[string]any
	spent     *uint64
}

func newScope(object map[string]any) scope {
	return scope{map[string]any{"object": toCEL(object)}, new(uint64)}
}

func (s scope) with(key ref.Val, item any) scope {
	return scope{map[string]any{"object": s.variables["object"], "key": key, "item": toCEL(item)}, s.spent}
}

// eval gives unset for an expression that the definition leaves out.
func (e *Expression[T]) eval(in scope, unset T) (T, error) {
	var zero T
	if e == nil {
		return unset, nil
	}
	if *in.spent > readingCostLimit {
		return zero, errTooCostly
	}
	value, details, err := e.program.Eval(in.variables)
	if cost := details.ActualCost(); cost != nil {
		*in.spent += *cost
	}
	if errors.As(err, new(interpreter.EvalCancelledError)) {
		return zero, errTooCostly
	} else if err != nil {
		return zero, err
	}
	result, ok := fromCEL(value).(T)
	if !ok {
		return zero, fmt.Errorf("must give %s, but gives %s", celType[T](), value.Type().TypeName())
	}
	return result, nil
}
