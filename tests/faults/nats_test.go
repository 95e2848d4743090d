package faults

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const logStream = "USHER"

// natsCluster is one nats-server process, or several that form a cluster.
type natsCluster struct {
	t     testing.TB
	url   string // of every node
	nodes []*natsNode
	data  string // holds every node's store
}

type natsNode struct {
	*rig.Child
	name    string
	monitor string // its HTTP address
	command process.Command
}

func startNATS(t testing.TB, size int, logs string) *natsCluster {
	t.Helper()
	program, err := controlplane.GoTool(t.Context(), "nats-server")
	check(t, err)
	dir, password := t.TempDir(), rand.Text()
	c := &natsCluster{t: t, data: filepath.Join(dir, "data")}

	var urls, peers, routes []string
	for i := range size {
		peers = append(peers, rig.Address(t))
		routes = append(routes, fmt.Sprintf(`"nats://usher:%s@%s"`, password, peers[i]))
	}
	for i := range size {
		node, address := &natsNode{name: fmt.Sprint("nats-", i), monitor: rig.Address(t)}, rig.Address(t)
		login := fmt.Sprintf("authorization {user: usher, password: %q}", password)
		config := fmt.Sprintf("server_name: %s\nlisten: %q\nhttp: %q\n%s\njetstream {store_dir: %q, sync_interval: always}\n",
			node.name, address, node.monitor, login, filepath.Join(c.data, node.name))
		if size > 1 {
			config += fmt.Sprintf("cluster {name: usher, listen: %q, routes: [%s], %s}\n", peers[i], strings.Join(routes, ", "), login)
		}
		file := filepath.Join(dir, node.name+".conf")
		check(t, os.WriteFile(file, []byte(config), 0o600))
		node.command = process.Command{Path: program, Args: []string{"--config", file}, Log: filepath.Join(logs, node.name+".log")}
		c.nodes, urls = append(c.nodes, node), append(urls, fmt.Sprintf("nats://usher:%s@%s", password, address))
	}
	c.url = strings.Join(urls, ",")
	c.start(c.nodes...)
	return c
}

// start returns once the nodes have joined the cluster and their streams have caught up.
func (c *natsCluster) start(nodes ...*natsNode) {
	c.t.Helper()
	for _, node := range nodes {
		node.Child = rig.Start(c.t, node.command)
	}
	for _, node := range nodes {
		node.Eventually(node.name+" to be healthy", func() error {
			_, err := rig.Get(c.t, "http://"+node.monitor+"/healthz")
			return err
		})
	}
}

// whileDown kills every node, calls f, and starts them again.
func (c *natsCluster) whileDown(f func()) {
	c.t.Helper()
	for _, node := range c.nodes {
		node.Kill()
	}
	f()
	c.start(c.nodes...)
}

// withLog calls f, on a connection that lasts no longer, until it succeeds.
func (c *natsCluster) withLog(what string, f func(jetstream.JetStream, jetstream.Stream) error) {
	c.t.Helper()
	rig.Eventually(c.t, what, func() error {
		conn, err := nats.Connect(c.url)
		if err != nil {
			return err
		}
		defer conn.Close()
		js, err := jetstream.New(conn)
		if err != nil {
			return err
		}
		stream, err := js.Stream(c.t.Context(), logStream)
		if err != nil {
			return err
		}
		return f(js, stream)
	})
}

// logLeader returns the node that leads the log's stream, of which every node must have a copy.
func (c *natsCluster) logLeader() (leader *natsNode) {
	c.t.Helper()
	c.withLog("the stream to have a leader", func(_ jetstream.JetStream, stream jetstream.Stream) error {
		info := stream.CachedInfo()
		i := slices.IndexFunc(c.nodes, func(node *natsNode) bool { return node.name == info.Cluster.Leader })
		if i < 0 {
			return errors.New("it has none")
		}
		leader = c.nodes[i]
		return is("its replicas", info.Config.Replicas, len(c.nodes))
	})
	return leader
}

// census counts the clients and JetStream consumers on all nodes.
func (c *natsCluster) census() (connections, consumers int) {
	c.t.Helper()
	for _, node := range c.nodes {
		var counts struct {
			Connections int `json:"num_connections"`
			Consumers   int `json:"consumers"`
		}
		for _, page := range []string{"/connz", "/jsz"} {
			body, err := rig.Get(c.t, "http://"+node.monitor+page)
			check(c.t, err)
			check(c.t, json.Unmarshal([]byte(body), &counts))
		}
		connections, consumers = connections+counts.Connections, consumers+counts.Consumers
	}
	return connections, consumers
}
