package eventlog

import (
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// encode gives a snapshot its stored form: one message, in one checksummed zstd frame.
func encode(snapshot *logv1.Snapshot) ([]byte, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(snapshot)
	if err != nil {
		return nil, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(data, nil), encoder.Close()
}

func decode(stored []byte) (*state.State, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	data, err := decoder.DecodeAll(stored, nil)
	if err != nil {
		return nil, err
	}
	return state.RestoreEncoded(data)
}
