package audit

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"usher.dev/usher/libs/state"
)

// Seal is a record's sequence and the log's digest there: what an auditor keeps.
type Seal struct {
	Sequence uint64
	Digest   state.Digest
}

func sealOf(s *state.State) Seal { return Seal{s.Sequence, s.Digest} }

func (s Seal) String() string { return fmt.Sprintf("%d:%x", s.Sequence, s.Digest[:]) }

// MarshalText implements encoding.TextMarshaler.
func (s Seal) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what String writes.
func (s *Seal) UnmarshalText(text []byte) error {
	number, digits, _ := strings.Cut(strings.TrimSpace(string(text)), ":")
	sequence, badNumber := strconv.ParseUint(number, 10, 64)
	digest, badDigits := hex.DecodeString(digits)
	if badNumber != nil || badDigits != nil || len(digest) != len(s.Digest) {
		return errors.New("it must be a record's sequence, a colon and 64 hexadecimal digits, as `usher audit verify` prints it")
	}
	*s = Seal{sequence, state.Digest(digest)}
	return nil
}
