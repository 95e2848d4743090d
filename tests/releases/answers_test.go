package releases

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/tests/rig"
)

// usher returns what a command prints as JSON. Several documents come as a list.
func usher(t *testing.T, command string, args ...string) any {
	t.Helper()
	output := run(t, rig.Usher(t), slices.Concat(strings.Fields(command), args, []string{"--tz", "UTC", "-o", "json"})...)
	if strings.HasPrefix(command, "log tail") {
		output = "[" + strings.ReplaceAll(strings.TrimSpace(output), "\n", ",") + "]"
	}
	return decode(t, output)
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", program, args, err, output, &stderr)
	}
	return string(output)
}

func get(t *testing.T, handler http.Handler, path string) (answer any) {
	t.Helper()
	rig.Eventually(t, path, func() error {
		reply := httptest.NewRecorder()
		if handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost"+path, nil)); reply.Code != http.StatusOK {
			return errors.New(reply.Body.String())
		}
		answer = decode(t, reply.Body.String())
		return nil
	})
	return answer
}

func query(t *testing.T, db *pgx.Conn, sql string) any {
	t.Helper()
	var rows string
	check(t, db.QueryRow(t.Context(), "SELECT coalesce(json_agg(r), '[]') FROM ("+sql+") r").Scan(&rows))
	return decode(t, rows)
}

func decode(t *testing.T, text string) (document any) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &document))
	return document
}

func wantAnswer(t *testing.T, question string, got, want any) {
	t.Helper()
	if err := holds(got, want); err != nil {
		t.Errorf("%s: %v", question, err)
	}
}

// holds allows a later release to add fields.
func holds(got, want any) error {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if err := holds(fields[name], want[name]); err != nil {
				return fmt.Errorf(".%s%w", name, err)
			}
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return fmt.Errorf(" has %d items, want %d", len(items), len(want))
		}
		for i := range want {
			if err := holds(items[i], want[i]); err != nil {
				return fmt.Errorf("[%d]%w", i, err)
			}
		}
	default:
		if got != want {
			return fmt.Errorf(" is %v, want %v", got, want)
		}
	}
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
