// Package controlplane runs a throwaway Kubernetes cluster on loopback: a real etcd, API server and
// controller manager and, if asked, a real scheduler with simulated nodes.
package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/process"
)

// startLimit is generous, for several clusters may be starting on two cores.
const startLimit = 3 * time.Minute

// Options says what a cluster has beyond an API server with RBAC.
type Options struct {
	// Controllers are the controller manager's names for those to run, such as "job". Garbage
	// collection, namespace deletion and ClusterRole aggregation always run.
	Controllers []string
	// Nodes are simulated. If there are any, kube-scheduler runs too.
	Nodes []Node
	// Durable has etcd sync every write, as it does in production. Only timings need that.
	Durable bool
}

// ControlPlane is a running cluster.
type ControlPlane struct {
	// Kubeconfig is the absolute path of an administrator's kubeconfig file.
	Kubeconfig string

	dir      string
	programs map[string]string
	config   *rest.Config
	client   kubernetes.Interface
	children []child // etcd, the API server, and then its clients

	exit sync.Once
	done chan struct{}
	err  error // set before done is closed
}

// child is one of the cluster's programs, and what it takes to run it again.
type child struct {
	*process.Process
	program string
	args    []string
}

// Start starts an empty cluster that keeps its files and logs in dir, and returns once it is ready.
// The context bounds the start only.
func Start(ctx context.Context, dir string, options Options) (*ControlPlane, error) {
	c := &ControlPlane{done: make(chan struct{})}
	if err := c.start(ctx, dir, options); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the control plane: %w", err)
	}
	return c, nil
}

// Config returns a new client configuration for an administrator, with no rate limit.
func (c *ControlPlane) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Client returns an administrator's client.
func (c *ControlPlane) Client() kubernetes.Interface { return c.client }

// Done is closed once any of the cluster's programs has exited, other than by KillAPIServer.
func (c *ControlPlane) Done() <-chan struct{} { return c.done }

// Err says which program exited, and why. It is nil while all run, and if Stop ended them.
func (c *ControlPlane) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// Stop ends the cluster. It kills the programs: there is nothing to save, and the API server would
// wait up to a minute for its watchers.
func (c *ControlPlane) Stop() {
	for _, child := range slices.Backward(c.children) {
		child.Kill()
	}
}

// KillAPIServer ends the API server at once, and leaves Done open. The controllers and the scheduler
// end with it, as real ones do when they cannot renew their leases. Left running, they would back off
// for up to two minutes after its return.
func (c *ControlPlane) KillAPIServer() {
	for _, child := range c.children[1:] {
		child.Kill()
	}
}

// RestartAPIServer undoes KillAPIServer, and returns once the server is ready. It has the same
// address, credentials and objects as before.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	api, clients := c.children[1], slices.Clone(c.children[2:])
	c.children = c.children[:1]
	if err := c.startAPIServer(ctx, api.args); err != nil {
		return err
	}
	for _, client := range clients {
		if _, err := c.run(client.program, client.args...); err != nil {
			return err
		}
	}
	return nil
}

func (c *ControlPlane) start(ctx context.Context, dir string, options Options) (err error) {
	if c.programs, err = findPrograms(ctx, len(options.Nodes) > 0); err != nil {
		return err
	}
	if c.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if err := c.startAPI(ctx, options.Durable); err != nil {
		return err
	}
	if err := c.startControllers(ctx, options.Controllers); err != nil {
		return err
	}
	if len(options.Nodes) == 0 {
		return nil
	}
	return c.startNodes(ctx, options.Nodes)
}

// run starts a program in the cluster's directory, so that its arguments can name files there.
func (c *ControlPlane) run(program string, args ...string) (*process.Process, error) {
	// The programs get none of the user's settings: etcd and kwok read many from the environment,
	// and kwok from the home directory.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "ETCD_") || strings.HasPrefix(v, "KWOK_")
	})
	p, err := process.Start(process.Command{
		Path: c.programs[program], Args: args, Dir: c.dir, Log: filepath.Join(c.dir, program+".log"),
		Env: append(env, "KWOK_WORKDIR="+c.dir,
			// etcd 3.4 asks for its architecture's name before it will run on ARM.
			"ETCD_UNSUPPORTED_ARCH=arm64",
			// At the default, collecting garbage takes a third of the API server's start.
			"GOGC=400", "GOMEMLIMIT=2GiB"),
	})
	if err != nil {
		return nil, err
	}
	c.children = append(c.children, child{p, program, args})
	go func() {
		<-p.Done()
		if program != "etcd" && p.Err() == nil {
			return // it was killed on purpose, and may come back
		}
		c.exit.Do(func() {
			c.err = p.Err()
			close(c.done)
		})
	}()
	return p, nil
}

// await waits for a child to be ready, and gives up if it or an earlier one exits.
func (c *ControlPlane) await(ctx context.Context, child *process.Process, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-c.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := child.Await(ctx, ready)
	return cmp.Or(c.Err(), err)
}
