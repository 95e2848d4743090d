package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

var (
	natsImage     = imageAtHand("RIG_NATS_IMAGE", "nats:2.15.3")
	postgresImage = imageAtHand("RIG_POSTGRES_IMAGE", "postgres:18.6")
)

// imageAtHand returns a function that names an image and says whether to use it: always if the variable
// names it, so that a run meant for containers cannot pass without, and otherwise if a Docker engine already has it.
func imageAtHand(variable, fallback string) func() (string, bool) {
	return sync.OnceValues(func() (string, bool) {
		if image := os.Getenv(variable); image != "" {
			return image, true
		}
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return fallback, exec.CommandContext(ctx, "docker", "image", "inspect", fallback).Run() == nil
	})
}

func natsContainer(t testing.TB, image string) string {
	t.Helper()
	password := rand.Text()
	config := fmt.Sprintf("jetstream {store_dir: /data, sync_interval: always}\nauthorization {user: usher, password: %q}\n", password)
	address := runContainer(t, image, "4222/tcp", wait.ForLog("Server is ready"),
		testcontainers.WithFiles(testcontainers.ContainerFile{Reader: strings.NewReader(config), ContainerFilePath: "/rig.conf", FileMode: 0o644}),
		testcontainers.WithCmd("--config", "/rig.conf"))
	return fmt.Sprintf("nats://usher:%s@%s", password, address)
}

func postgresContainer(t testing.TB, image string) string {
	t.Helper()
	password := rand.Text()
	// The image starts the server twice, the first time to set it up.
	address := runContainer(t, image, "5432/tcp", wait.ForLog("ready to accept connections").WithOccurrence(2),
		testcontainers.WithEnv(map[string]string{"POSTGRES_USER": "usher", "POSTGRES_PASSWORD": password, "POSTGRES_DB": "postgres"}))
	return fmt.Sprintf("postgres://usher:%s@%s/postgres?sslmode=disable", password, address)
}

// runContainer publishes one port of a new container on loopback, and returns its address.
func runContainer(t testing.TB, image, port string, ready wait.Strategy, options ...testcontainers.ContainerCustomizer) string {
	t.Helper()
	// The reaper is an image that would have to be pulled, and it listens on every interface.
	must(t, os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"))

	loopback := netip.MustParseAddr("127.0.0.1")
	options = append(options,
		testcontainers.WithExposedPorts(port),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.PortBindings = network.PortMap{network.MustParsePort(port): {{HostIP: loopback}}}
		}),
		testcontainers.WithWaitStrategyAndDeadline(Patience, ready, wait.ForListeningPort(port).SkipInternalCheck()))
	c, err := testcontainers.Run(t.Context(), image, options...)
	testcontainers.CleanupContainer(t, c)
	must(t, err)
	published, err := c.MappedPort(t.Context(), port)
	must(t, err)
	return netip.AddrPortFrom(loopback, published.Num()).String()
}
