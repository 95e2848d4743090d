package kubelet

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// calledByAPIServer are the ports that are opened on a Service's own address, which is on loopback.
// The others have numbers that a developer's machine may have taken.
var calledByAPIServer = []string{"webhooks", "conversion", "kueue-api"}

// unprivileged moves a port that only root could open.
func unprivileged(port int32) int32 {
	if port < 1024 {
		return port + 10000
	}
	return port
}

func (k *Kubelet) publish(ctx context.Context, service *corev1.Service) error {
	// The API server calls only a port that the Service lists.
	for _, port := range service.Spec.Ports {
		if moved := unprivileged(port.Port); moved != port.Port {
			patch := fmt.Appendf(nil, `{"spec": {"ports": [{"name": "moved-%d", "port": %d}]}}`, port.Port, moved)
			if _, err := k.cluster.Client().CoreV1().Services(k.namespace).Patch(ctx, service.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}); err != nil {
				return err
			}
		}
	}
	// The API server wants to see an endpoint behind an APIService, though it calls the Service's address.
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{GenerateName: service.Name, Labels: map[string]string{discoveryv1.LabelServiceName: service.Name}},
		AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}}},
	}
	for _, port := range calledByAPIServer {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port, Port: new(int32(1))})
	}
	_, err := k.cluster.Client().DiscoveryV1().EndpointSlices(k.namespace).Create(ctx, slice, metav1.CreateOptions{})
	return err
}

// route opens what the API server may call of a Service.
func (k *Kubelet) route(service *corev1.Service) {
	for _, port := range service.Spec.Ports {
		if slices.Contains(calledByAPIServer, port.Name) {
			k.proxy(fmt.Sprint(service.Spec.ClusterIP, ":", unprivileged(port.Port)), service.Name, int(port.Port))
		}
	}
}

// Address returns a HOST:PORT that leads to a port of a Service.
func (k *Kubelet) Address(service string, port int) string {
	return k.proxy("127.0.0.1:0", service, port)
}

func (k *Kubelet) proxy(address, service string, port int) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	key, ctx := fmt.Sprint(address, " ", service, " ", port), k.t.Context()
	if open, found := k.proxies[key]; found {
		return open
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if k.proxies[key] = ""; err != nil {
		k.report(ctx, "Service "+service, err)
		return ""
	}
	k.proxies[key] = listener.Addr().String()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(ctx, client, k.backends(service, port))
		}
	}()
	return k.proxies[key]
}

func (k *Kubelet) backends(name string, port int) (ports []int) {
	service := k.services.Get(k.namespace, name)
	if service == nil {
		return nil
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return int(p.Port) == port })
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, pod := range k.pods.List() {
		ready := service.Spec.PublishNotReadyAddresses || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		if i >= 0 && ready && pod.DeletionTimestamp == nil && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			if open, found := k.ports[pod.UID][service.Spec.Ports[i].TargetPort.StrVal]; found {
				ports = append(ports, open)
			}
		}
	}
	return ports
}

func forward(ctx context.Context, client net.Conn, ports []int) {
	defer client.Close()
	if len(ports) == 0 {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", ports[rand.N(len(ports))]))
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
