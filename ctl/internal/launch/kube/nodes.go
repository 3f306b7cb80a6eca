package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	kubefiles "github.com/probemesh/probemesh/ctl/internal/inventory/kube"
	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	// signInWait allows for a credential plug-in that sends the user to a browser.
	signInWait       = 3 * time.Minute
	usualKubeletPort = 10250
	apiOrigin        = "the Kubernetes API"
)

// Cluster is what the API says before anything is started.
type Cluster struct {
	// Listing has the Nodes that can run an agent, as an inventory would give them.
	Listing listing.Listing

	client *Client
	nodes  []node // those of the listing
	facts  *pb.Cluster
}

// node is a Node that can run an agent.
type node struct {
	*corev1.Node
	record *pb.NodeRecord
}

// Read lists the Nodes and finds the API's own addresses. It creates nothing.
func (c *Client) Read(ctx context.Context) (*Cluster, error) {
	all, err := c.listNodes(ctx)
	switch {
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("%s does not accept the kubeconfig's credentials: %w; renew them, and try `kubectl get nodes`", c.server, err)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; --kube must list the Nodes, so ask for the rights in docs/pods.md", err)
	case err != nil:
		return nil, fmt.Errorf("listing the Nodes at %s: %w; try `kubectl get nodes`, or if the API server is down, give --ssh in place of --kube", c.server, err)
	}
	slices.SortFunc(all, func(a, b *corev1.Node) int { return words.CompareNames(a.Name, b.Name) })

	cluster := &Cluster{client: c, facts: &pb.Cluster{Server: c.server, Namespace: c.namespace, Nodes: each.Map(all, describeNode)}}
	if err := cluster.list(all); err != nil {
		return nil, err
	}
	if cluster.facts.Api, err = c.readService(ctx, "default", "kubernetes"); err != nil {
		cluster.gap(pb.ClusterPart_CLUSTER_PART_API, err)
	}
	return cluster, ctx.Err()
}

func (c *Client) listNodes(ctx context.Context) (nodes []*corev1.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, signInWait)
	defer cancel()
	for query := (url.Values{"limit": {"500"}}); ; {
		var page corev1.NodeList
		if err := c.get(ctx, core+"/nodes", query, &page); err != nil {
			return nil, err
		}
		for _, n := range page.Items {
			n.APIVersion, n.Kind = "v1", "Node"
			n.ManagedFields, n.Status.Images = nil, nil // They are most of its size.
			nodes = append(nodes, &n)
		}
		if page.Continue == "" {
			return nodes, nil
		}
		query.Set("continue", page.Continue)
	}
}

// list has the reader of inventories make the records, so that they are those of `kubectl get nodes`.
func (c *Cluster) list(all []*corev1.Node) error {
	for _, group := range each.GroupBy(all, whyNoAgent) {
		if group.Key != "" {
			names := words.List(each.Map(group.Items, func(n *corev1.Node) string { return n.Name }))
			c.Listing.Remark(apiOrigin, "nothing was checked from or to %s: %s", names, group.Key)
		}
	}
	for _, n := range each.Where(all, func(n *corev1.Node) bool { return whyNoAgent(n) == "" }) {
		host, err := readNode(n)
		if err != nil {
			return fmt.Errorf("reading Node %s: %w", n.Name, err)
		}
		c.Listing.Hosts, c.nodes = append(c.Listing.Hosts, host), append(c.nodes, node{n, host.NodeRecord})
	}
	if len(c.nodes) == 0 {
		return errors.New(c.client.server + " has no Node that can run an agent; `kubectl get nodes -o wide` shows what it has, and --context chooses another cluster")
	}
	c.Listing.Learn("cluster", c.client.server, "the kubeconfig")
	return nil
}

func readNode(n *corev1.Node) (listing.Host, error) {
	text, err := json.Marshal(n)
	if err != nil {
		return listing.Host{}, err
	}
	documents, err := yamlfile.Parse(apiOrigin, text)
	if err != nil {
		return listing.Host{}, err
	}
	listed, err := kubefiles.Read(documents)
	if err != nil {
		return listing.Host{}, err
	}
	host := listed.Hosts[0]
	host.Origin = apiOrigin
	if why := notReady(n); why != "" {
		host.Trouble = "Node is not ready: " + why
	}
	return host, nil
}

// whyNoAgent is empty for a Node on whose own network a Linux pod can run.
func whyNoAgent(n *corev1.Node) string {
	switch {
	case n.Status.NodeInfo.OperatingSystem == "windows" || n.Labels[corev1.LabelOSStable] == "windows":
		return "the agent does not run on Windows"
	case n.Labels["type"] == "virtual-kubelet" || n.Labels["eks.amazonaws.com/compute-type"] == "fargate":
		return "a virtual node has no host to run an agent on"
	}
	return ""
}

func readiness(n *corev1.Node) corev1.NodeCondition {
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{Status: corev1.ConditionUnknown, Message: "no kubelet has reported for it"}
}

func notReady(n *corev1.Node) string {
	if ready := readiness(n); ready.Status != corev1.ConditionTrue {
		return quote(ready.Reason, ready.Message, "Ready is "+string(ready.Status))
	}
	return ""
}

func (n node) kubeletPort() uint16 {
	if number := n.Status.DaemonEndpoints.KubeletEndpoint.Port; number > 0 {
		return uint16(number)
	}
	return usualKubeletPort
}

// addressAnnotations is how the keys end under which plug-ins publish a node's address. Flannel's
// prefix can be changed.
var addressAnnotations = []string{"/public-ip", "/public-ipv6", "projectcalico.org/IPv4Address", "projectcalico.org/IPv6Address"}

func describeNode(n *corev1.Node) *pb.ClusterNode {
	described := &pb.ClusterNode{Name: n.Name, PodRanges: n.Spec.PodCIDRs, NotReady: notReady(n)}
	if len(described.PodRanges) == 0 && n.Spec.PodCIDR != "" {
		described.PodRanges = []string{n.Spec.PodCIDR}
	}
	for _, address := range n.Status.Addresses {
		switch addr, err := netip.ParseAddr(address.Address); {
		case err != nil:
		case address.Type == corev1.NodeInternalIP:
			described.InternalAddresses = append(described.InternalAddresses, addr.String())
		case address.Type == corev1.NodeExternalIP:
			described.ExternalAddresses = append(described.ExternalAddresses, addr.String())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(n.Annotations)) {
		text, _, _ := strings.Cut(n.Annotations[key], "/")
		addr, err := netip.ParseAddr(text)
		if err == nil && slices.ContainsFunc(addressAnnotations, func(end string) bool { return strings.HasSuffix(key, end) }) {
			described.PluginAddresses = append(described.PluginAddresses, &pb.PluginAddress{Address: addr.String(), Annotation: key})
		}
	}
	return described
}

// Facts returns what the API says. A launch adds to it as it starts.
func (c *Cluster) Facts() *pb.Cluster { return c.facts }

// Has reports whether a name is that of a Node which can run an agent.
func (c *Cluster) Has(name string) bool {
	return slices.ContainsFunc(c.nodes, func(n node) bool { return strings.EqualFold(n.Name, name) })
}

// gap records a part of the cluster that stays unknown.
func (c *Cluster) gap(part pb.ClusterPart, cause error) {
	c.facts.Gaps = append(c.facts.Gaps, &pb.ClusterGap{Part: part, Reason: oneLine(cause.Error())})
}
