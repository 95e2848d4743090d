package kinds

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Path leads to a field, by keys and by indexes in decimal.
type Path []string

// Pattern is a Path in which one step may be a Wildcard.
type Pattern []string

// Wildcard is a step that matches all that a list or a map holds.
type Wildcard string

// The wildcards, as steps of a Pattern.
const (
	NoWildcard Wildcard = ""
	EachItem   Wildcard = "[*]"
	EachKey    Wildcard = "*"
)

var pathStep = regexp.MustCompile(`^(?:\.([A-Za-z_][\w-]*|\*)|\[(0|[1-9]\d{0,8})\]|(\[\*\]))`)

// ParsePattern reads a pattern such as spec.groups[*].template or spec.roles.*.template.
func ParsePattern(text string) (Pattern, error) {
	if !strings.HasPrefix(text, "spec.") {
		return nil, errors.New(`must start with "spec."`)
	}
	pattern := Pattern{"spec"}
	for rest := text[len("spec"):]; rest != ""; {
		match := pathStep.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("cannot be read from %q on; a step is .field, [0], [*] or .*", rest)
		}
		step := match[1] + match[2] + match[3]
		if isWildcard(step) && pattern.Wildcard() != NoWildcard {
			return nil, errors.New("may hold only one wildcard")
		}
		pattern, rest = append(pattern, step), rest[len(match[0]):]
	}
	return pattern, nil
}

// ParsePath reads a path of fields alone, such as spec.runPolicy.suspend, which can be written whatever the object lacks.
func ParsePath(text string) (Path, error) {
	pattern, err := ParsePattern(text)
	if err != nil {
		return nil, err
	}
	if strings.ContainsAny(text, "*[") {
		return nil, errors.New("must name one field, with no wildcard or index")
	}
	return Path(pattern), nil
}

// Wildcard returns the one that the pattern holds.
func (p Pattern) Wildcard() Wildcard {
	if i := slices.IndexFunc(p, isWildcard); i >= 0 {
		return Wildcard(p[i])
	}
	return NoWildcard
}

func (p Pattern) String() string { return Path(p).String() }

func (p Path) String() string {
	var text strings.Builder
	for i, step := range p {
		switch _, isIndex := index(step); {
		case isIndex:
			text.WriteString("[" + step + "]")
		case i == 0 || Wildcard(step) == EachItem:
			text.WriteString(step)
		default:
			text.WriteString("." + step)
		}
	}
	return text.String()
}

// Lookup returns what the object has at the path, or nil.
func (p Path) Lookup(object map[string]any) any {
	var found any = object
	for _, step := range p {
		switch parent := found.(type) {
		case map[string]any:
			found = parent[step]
		case []any:
			i, ok := index(step)
			if !ok || i >= len(parent) {
				return nil
			}
			found = parent[i]
		default:
			return nil
		}
	}
	return found
}

func isWildcard(step string) bool { return Wildcard(step) == EachItem || Wildcard(step) == EachKey }

func index(step string) (int, bool) {
	i, err := strconv.ParseUint(step, 10, 31)
	return int(i), err == nil
}
