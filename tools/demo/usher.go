package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"usher.dev/usher/libs/process"
)

const (
	preferredPort = 8080
	readyLimit    = 3 * time.Minute
)

// usher is a running `usher dev`.
type usher struct {
	*process.Process
	path, url, log string
}

func startUsher(path, dataDir, kubeconfig, config string) (*usher, error) {
	path, err := filepath.Abs(path) // the user is told to run it from anywhere
	if err != nil {
		return nil, err
	}
	port, err := dashboardPort()
	if err != nil {
		return nil, err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	u := &usher{path: path, url: "http://" + address, log: dataDir + ".log"}
	u.Process, err = process.Start(process.Command{
		Path: path, Log: u.log,
		Args: []string{"dev", "--kubeconfig", kubeconfig, "--data-dir", dataDir, "--listen", address, "--config", config},
		// A USHER_* variable left in the shell could point the demo at a real database.
		Env: slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "USHER_") }),
	})
	return u, err
}

func dashboardPort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: preferredPort})
	if err != nil {
		return process.FreePort()
	}
	return preferredPort, listener.Close()
}

func (u *usher) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	return u.Await(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.url+"/readyz", nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New("/readyz answers " + response.Status)
		}
		return nil
	})
}

func (u *usher) stop() {
	if err := u.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
	}
}
