package kubeapi

import (
	"maps"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// KubeletPort is where each node's host has a listener.
const KubeletPort = 10250

// Node is a host as a Node, with the host that plays its probe pod.
type Node struct {
	Host                 *lab.Host
	Addresses, PodRanges []string
	Pod                  *lab.Host
	PodAddresses         []string
	Labels, Annotations  map[string]string

	// Edit changes the Node as the API gives it.
	Edit func(*corev1.Node)
	// Kubelet changes the status of a pod that would run, and may return a warning about it.
	Kubelet func(*corev1.Pod) *corev1.Event
	// ExecError is what the API server says instead of running a command there.
	ExecError string

	// KubeletService is set by AddNode.
	KubeletService *lab.Service

	nodePorts *nodePorts
}

// AddNode returns the node, which the test may change between runs.
func (a *API) AddNode(n Node) *Node {
	n.KubeletService, n.nodePorts = n.Host.ServeTCP(KubeletPort), new(nodePorts)
	a.change(func() { a.nodes = append(a.nodes, &n) })
	return &n
}

// AddPlainNodes adds the nodes of one of the lab's ready-made pod networks, and returns them by number.
func (a *API) AddPlainNodes(pods lab.Pods) map[int]*Node {
	nodes := map[int]*Node{}
	for _, k := range slices.Sorted(maps.Keys(pods)) {
		nodes[k] = a.AddNode(Node{
			Host: a.lab.Node(k), Addresses: []string{lab.Data(k)}, PodRanges: []string{lab.PodRange(k)}, Pod: pods[k], PodAddresses: []string{lab.Pod(k)},
		})
	}
	return nodes
}

func (n *Node) object() corev1.Node {
	object := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Host.Name, Labels: n.Labels, Annotations: n.Annotations},
		Spec:       corev1.NodeSpec{PodCIDRs: n.PodRanges},
		Status: corev1.NodeStatus{
			Addresses:       each.Map(n.Addresses, func(a string) corev1.NodeAddress { return corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: a} }),
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: KubeletPort}},
			NodeInfo:        corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: runtime.GOARCH},
		},
	}
	if n.Edit != nil {
		n.Edit(&object)
	}
	return object
}

// pod is one that a client has made.
type pod struct {
	*corev1.Pod
	node    *Node
	deleted chan struct{}
}

// admit does a kubelet's part. It needs the lock.
func (a *API) admit(object *corev1.Pod) {
	n := a.nodes[slices.IndexFunc(a.nodes, func(n *Node) bool { return n.Host.Name == object.Spec.NodeName })]
	addresses, container := n.PodAddresses, object.Spec.Containers[0]
	if object.Spec.HostNetwork {
		addresses = n.Addresses
	}
	state := corev1.ContainerState{Running: new(corev1.ContainerStateRunning)}
	if container.Image != StockImage && container.Image != AgentImage {
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: container.Image + ": not found"}}
	}
	object.Status = corev1.PodStatus{
		StartTime: new(metav1.Now()), PodIP: addresses[0], PodIPs: each.Map(addresses, func(ip string) corev1.PodIP { return corev1.PodIP{IP: ip} }),
		ContainerStatuses: []corev1.ContainerStatus{{Name: container.Name, State: state}},
	}
	if n.Kubelet != nil {
		if warning := n.Kubelet(object); warning != nil {
			warning.InvolvedObject.Name = object.Name
			a.events = append(a.events, *warning)
		}
	}
	a.pods[object.Name] = &pod{object, n, make(chan struct{})}
}
