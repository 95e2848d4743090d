package eventlog

import "testing"

// The tests that need a server are in tests/stores.
func TestCheckURL(t *testing.T) {
	for url, valid := range map[string]bool{
		"nats":                             true,
		"nats:4222":                        true,
		"tls://token@nats.example":         true,
		"nats://usher:a%2Cb@c:d@[::1]:422": true,
		"wss://nats.example/path":          true,
		// The client would take these to mean this machine.
		"":                     false,
		"nats://":              false,
		"nats://usher:secret@": false,
	} {
		if err := checkURL(url); (err == nil) != valid {
			t.Errorf("%q: got %v, want valid to be %t", url, err, valid)
		}
	}
}
