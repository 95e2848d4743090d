package process_test

import (
	"io"
	"os"
	"runtime"
	"testing"
	"time"

	"usher.dev/usher/libs/process"
)

func TestAChildDiesWithItsParent(t *testing.T) {
	// The pipe reaches its end when parent and child, which both hold it, are gone.
	read, write, err := os.Pipe()
	must(t, err)
	defer read.Close()
	command := child(t, "parents")
	command.Files = []*os.File{write}
	parent := startReady(t, command)
	must(t, write.Close())

	parent.Kill()
	must(t, read.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(read); err != nil {
		t.Fatalf("the child outlived its parent: %v", err)
	}
}

func TestAChildOutlivesTheThreadThatStartedIt(t *testing.T) {
	command := child(t, "waits")
	var p *process.Process
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with this goroutine.
		var err error
		p, err = process.Start(command)
		started <- err
	}()
	must(t, <-started)
	awaitOutput(t, p, command.Log)
	must(t, p.Stop())
	must(t, p.Err())
}
