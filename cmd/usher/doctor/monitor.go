package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"usher.dev/usher/cmd/usher/terminal"
)

// natsServer is what a monitoring port says in /varz. No client of an ordinary account can see
// whether a server syncs, how much room it has, or how large its cluster is.
type natsServer struct {
	err     error
	ID      string `json:"server_id"`
	Name    string `json:"server_name"`
	Cluster struct {
		Name string `json:"name"`
	} `json:"cluster"`
	JetStream struct {
		Config *struct {
			MaxStore     int64         `json:"max_storage"`
			SyncAlways   bool          `json:"sync_always"`
			SyncInterval time.Duration `json:"sync_interval"`
		} `json:"config"`
		Stats struct {
			Store uint64 `json:"storage"`
		} `json:"stats"`
		Meta struct {
			Size int `json:"cluster_size"`
		} `json:"meta"`
	} `json:"jetstream"`
}

func (b *broker) askMonitors(ctx context.Context) []natsServer {
	servers := make([]natsServer, len(b.monitorURLs))
	var group sync.WaitGroup
	for i, address := range b.monitorURLs {
		group.Go(func() { servers[i].err = b.askMonitor(ctx, strings.TrimSpace(address), &servers[i]) })
	}
	group.Wait()
	return servers
}

func (b *broker) askMonitor(ctx context.Context, address string, server *natsServer) error {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || strings.Contains(address, "@") {
		return errors.New("--nats-monitor-url must be a URL with no user, such as http://nats:8222")
	}
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base.JoinPath("varz").String(), nil)
	if err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	if authorities := b.conn.Opts.RootCAsCB; authorities != nil { // HTTPS there has the client port's certificate
		if transport.TLSClientConfig.RootCAs, err = authorities(); err != nil {
			return err
		}
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %w", base.Host, err)
	}
	defer response.Body.Close()
	switch err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(server); {
	case err != nil || server.ID == "":
		return fmt.Errorf("%s answers /varz with %s, and not as NATS does", base.Host, response.Status)
	case server.ID != b.conn.ConnectedServerId() && (server.Cluster.Name == "" || server.Cluster.Name != b.conn.ConnectedClusterName()):
		return fmt.Errorf("%s is neither the server of --nats-url nor in its cluster", base.Host)
	}
	return nil
}

// clusterSize counts the servers with JetStream. It is zero for a cluster that no monitoring port has told of.
type clusterSize int

func (b *broker) clusterSize(servers []natsServer) clusterSize {
	for _, s := range servers {
		if s.err == nil && s.JetStream.Config != nil {
			return clusterSize(max(1, s.JetStream.Meta.Size))
		}
	}
	if b.conn.ConnectedClusterName() == "" {
		return 1
	}
	return 0
}

// holds gives a cluster of unknown size the benefit of the doubt.
func (c clusterSize) holds(replicas int) bool { return c == 0 || replicas <= int(c) }

func (c clusterSize) String() string {
	if c == 0 {
		return "a cluster"
	}
	return terminal.Count(int(c), "server")
}

func checkServers(servers []natsServer, size clusterSize) (found []finding) {
	const t topic = "fsync"
	const how = "Give each server's monitoring port with --nats-monitor-url, or see that its configuration has sync_interval: always"
	var seen, lazy []string
	var room []finding
	for _, s := range servers {
		config := s.JetStream.Config
		if s.err != nil {
			found = append(found, t.says(unknown, "%v", s.err).fix(how))
		}
		if s.err != nil || config == nil || slices.Contains(seen, s.ID) {
			continue
		}
		if seen = append(seen, s.ID); !config.SyncAlways {
			lazy = append(lazy, fmt.Sprintf("%s syncs every %s", s.Name, config.SyncInterval))
		}
		room = append(room, checkRoom("storage", "Server "+s.Name, s.JetStream.Stats.Store, config.MaxStore, "its max_file_store")...)
	}
	switch {
	case len(lazy) > 0:
		found = append(found, t.says(problem, "Records are acknowledged before they are on disk, so a power cut can rewind the log").
			naming(lazy...).fix("Set sync_interval: always in each server's jetstream block, and restart it"))
	case len(found) > 0:
	case len(seen) == 0:
		found = append(found, t.says(unknown, "NATS does not tell a client whether it syncs each record, and by default it does not").fix(how))
	case len(seen) < int(size):
		found = append(found, t.says(unknown, "%d of the %d servers were asked, and they sync each record", len(seen), int(size)).fix(how))
	default:
		found = append(found, t.says(ok, "A record is on disk before it is acknowledged"))
	}
	return append(found, room...)
}
