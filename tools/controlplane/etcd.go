package controlplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// etcd listens on sockets in the cluster's directory, which is closed to other users. On loopback it would
// need TLS, for each of the API server's hundred connections. The paths are relative, as a socket's must
// be short, and end in a port because etcd takes no URL without one.
const (
	etcdClient, etcdPeer = "etcd-client:0", "etcd-peer:0"
	etcdURL, etcdPeerURL = "unix://" + etcdClient, "unix://" + etcdPeer

	etcdData = "etcd"
)

func (c *ControlPlane) startEtcd(durable bool) error {
	// The directory may have been made by the caller, and used by an earlier cluster.
	err := os.Chmod(c.dir, 0o700)
	for _, name := range []string{etcdData, etcdClient, etcdPeer} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(c.dir, name)))
	}
	if err != nil {
		return err
	}
	_, err = c.run("etcd", "--data-dir="+etcdData, fmt.Sprint("--unsafe-no-fsync=", !durable),
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+etcdPeerURL, "--initial-advertise-peer-urls="+etcdPeerURL, "--initial-cluster=default="+etcdPeerURL)
	return err
}
