package process_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/process"
)

// The test binary is also the child, so these tests need no installed program.
const roleVariable = "PROCESS_TEST_ROLE"

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		play(role)
		return
	}
	m.Run()
}

func TestAnExitIsReportedWithTheEndOfTheLog(t *testing.T) {
	command := child(t, "fails")
	must(t, os.WriteFile(command.Log, []byte("an earlier run\n"), 0o600))
	p := start(t, command)
	<-p.Done()
	expect.Error(t, p.Err(), "exit status 3", "line 99", command.Log)
	if message := p.Err().Error(); strings.Contains(message, "line 0\n") {
		t.Errorf("want only the end of the log, got %s", message)
	}
	must(t, p.Stop())
}

func TestAnExitWithStatusZeroIsStillUnexpected(t *testing.T) {
	command := child(t, "succeeds")
	must(t, os.WriteFile(command.Log, []byte("an earlier run\n"), 0o600))
	p := start(t, command)
	<-p.Done()
	expect.Error(t, p.Err(), "exit status 0")
	if message := p.Err().Error(); strings.Contains(message, "earlier") {
		t.Errorf("another run's log was quoted: %s", message)
	}
}

func TestRun(t *testing.T) {
	must(t, process.Run(t.Context(), child(t, "succeeds")))
	expect.Error(t, process.Run(t.Context(), child(t, "fails")), "exit status 3", "line 99")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := process.Run(ctx, child(t, "waits")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestStop(t *testing.T) {
	p := startReady(t, child(t, "waits"))
	must(t, p.Err())
	must(t, p.Stop())
	must(t, p.Err())
	must(t, p.Stop())
}

func TestStopKillsAChildThatWillNotGo(t *testing.T) {
	command := child(t, "ignores")
	command.Grace = 50 * time.Millisecond
	p := startReady(t, command)
	expect.Error(t, p.Stop(), "did not stop within 50ms", "killed")
}

func TestAwaitGivesUp(t *testing.T) {
	never := func(context.Context) error { return errors.New("no answer") }
	expect.Error(t, start(t, child(t, "fails")).Await(t.Context(), never), "exit status 3")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Error(t, start(t, child(t, "waits")).Await(ctx, never), "is not ready", "no answer")
}

func TestAChildIsOutsideTheTerminalsProcessGroup(t *testing.T) {
	group, err := syscall.Getpgid(start(t, child(t, "waits")).PID())
	must(t, err)
	if group == syscall.Getpgrp() {
		t.Error("the child shares its parent's process group")
	}
}

func TestFindSaysHowToGetAProgram(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := process.Find("initdb", "postgresql")
	expect.Error(t, err, "initdb is not on PATH", "conda-forge postgresql")
}

func TestAFreePortCanBeListenedOn(t *testing.T) {
	port, err := process.FreePort()
	must(t, err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	must(t, err)
	must(t, listener.Close())
}

func play(role string) {
	switch role {
	case "succeeds":
		return
	case "fails":
		for i := range 100 {
			fmt.Println("line", i)
		}
		os.Exit(3)
	case "ignores":
		signal.Ignore(syscall.SIGTERM)
	case "parents":
		_, err := process.Start(process.Command{
			Path: os.Args[0], Env: []string{roleVariable + "=waits"}, Log: os.DevNull, Files: []*os.File{os.NewFile(3, "pipe")},
		})
		if err != nil {
			panic(err)
		}
	}
	fmt.Println("ready")
	time.Sleep(time.Hour)
}

func child(t *testing.T, role string) process.Command {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return process.Command{Path: self, Env: []string{roleVariable + "=" + role}, Log: filepath.Join(t.TempDir(), "log")}
}

func start(t *testing.T, command process.Command) *process.Process {
	t.Helper()
	p, err := process.Start(command)
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func startReady(t *testing.T, command process.Command) *process.Process {
	t.Helper()
	p := start(t, command)
	awaitOutput(t, p, command.Log)
	return p
}

func awaitOutput(t *testing.T, p *process.Process, path string) {
	t.Helper()
	must(t, p.Await(t.Context(), func(context.Context) error {
		if log, err := os.ReadFile(path); err != nil || len(log) > 0 {
			return err
		}
		return errors.New("it has written nothing")
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
