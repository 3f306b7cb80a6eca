package kube

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/probemesh/probemesh/internal/transport/rpc"
)

const (
	containerName = "agent"
	agentFolder   = "/run/probemesh"
	hostEtc       = "/run/host-etc"
	// podPort is where probe pods listen. Nothing else is in their network namespace.
	podPort  = rpc.AgentPort
	nobody   = 65532
	runLabel = "app.kubernetes.io/instance"
)

// role is what a pod is for.
type role string

const (
	onHost role = "host"
	probe  role = "probe"
)

// blueprint makes the objects of one run.
type blueprint struct {
	name      string // begins the name of each, and is no other run's
	namespace string
	image     string
	lifetime  time.Duration // after which its pods end by themselves
	owners    []metav1.OwnerReference
}

func (c *Cluster) newBlueprint(work Work) blueprint {
	// Beyond the run itself: the start of each pod and its agent, at the rate at which the API is asked.
	lifetime := work.Wait + work.Timeout + 10*time.Minute + time.Duration(len(c.nodes))*time.Second
	return blueprint{name: "probemesh-" + strings.ToLower(rand.Text()[:8]), namespace: c.client.namespace, image: c.client.image, lifetime: lifetime}
}

func (b blueprint) selector() string { return runLabel + "=" + b.name }

func (b blueprint) labels(r role) map[string]string {
	return map[string]string{
		"app.kubernetes.io/name": "probemesh", runLabel: b.name, "app.kubernetes.io/component": string(r),
		// A mesh's proxy would answer in the place of the network.
		"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none",
	}
}

func (b blueprint) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: b.namespace, OwnerReferences: b.owners,
		Labels: map[string]string{"app.kubernetes.io/name": "probemesh", runLabel: b.name},
	}
}

// podName goes by the node's position, since a node's name may be as long as a pod's can be.
func (b blueprint) podName(r role, position int) string {
	return fmt.Sprintf("%s-%s-%d", b.name, r, position+1)
}

// pod only sleeps. The agent and its token come over exec.
func (b blueprint) pod(r role, name, node string) *corev1.Pod {
	seconds := int64(b.lifetime / time.Second)
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: b.meta(name), Spec: corev1.PodSpec{
		NodeName:                      node, // No scheduler is needed, and no other pod is preempted.
		Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		RestartPolicy:                 corev1.RestartPolicyNever,
		ActiveDeadlineSeconds:         &seconds,
		TerminationGracePeriodSeconds: new(int64(0)),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false), // Their variables could begin with PROBEMESH_, as flags do.
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), RunAsGroup: new(int64(nobody)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		// Memory, since the disk that holds volumes may be mounted noexec.
		Volumes: []corev1.Volume{{Name: "agent", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}}},
		Containers: []corev1.Container{{
			Name: containerName, Image: b.image, ImagePullPolicy: corev1.PullIfNotPresent,
			Command:      []string{"sleep", strconv.FormatInt(seconds, 10)},
			VolumeMounts: []corev1.VolumeMount{{Name: "agent", MountPath: agentFolder}},
			// It must fit on a node that is full. A limit on the processor would show as latency.
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("0"), corev1.ResourceMemory: resource.MustParse("0")},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}}
	pod.Labels, pod.Annotations = b.labels(r), map[string]string{"linkerd.io/inject": "disabled"}
	if r == onHost {
		putOnHost(&pod.Spec)
	}
	return pod
}

func putOnHost(spec *corev1.PodSpec) {
	container := &spec.Containers[0]
	spec.HostNetwork, spec.DNSPolicy = true, corev1.DNSDefault
	// Kubernetes sets no ambient capabilities, so any other user would lose these.
	spec.SecurityContext.RunAsNonRoot, spec.SecurityContext.RunAsUser, spec.SecurityContext.RunAsGroup = nil, new(int64(0)), nil
	container.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_RAW", "NET_ADMIN", "BPF", "PERFMON"}
	// Single files that every host has. In the whole of /etc, user 0 could read the node's keys.
	for _, file := range []string{"hosts", "resolv.conf"} {
		name := strings.TrimSuffix(file, ".conf")
		source := &corev1.HostPathVolumeSource{Path: "/etc/" + file, Type: new(corev1.HostPathFile)}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: source}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: hostEtc + "/" + file, ReadOnly: true})
	}
}

// service leads to every probe pod. With a nodePort of zero it has a ClusterIP alone.
func (b blueprint) service(nodePort int32) *corev1.Service {
	service := &corev1.Service{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: b.meta(b.name), Spec: corev1.ServiceSpec{
		Selector:                 map[string]string{runLabel: b.name, "app.kubernetes.io/component": string(probe)},
		PublishNotReadyAddresses: true, // A node that is not ready is the one to look at.
		IPFamilyPolicy:           new(corev1.IPFamilyPolicyPreferDualStack),
	}}
	for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: strings.ToLower(string(protocol)), Protocol: protocol, Port: podPort, TargetPort: intstr.FromInt32(podPort), NodePort: nodePort,
		})
	}
	if nodePort != 0 {
		service.Spec.Type = corev1.ServiceTypeNodePort
	}
	return service
}

// localService leads each probe pod back to itself.
func (b blueprint) localService() *corev1.Service {
	service := b.service(0)
	service.Name += "-local"
	service.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	return service
}

// Intent says what a run would do beyond its rules.
func (c *Cluster) Intent() string {
	return fmt.Sprintf("Nothing was created, and the hosts were not asked. A run starts two pods of %s on each node, and two Services, in the namespace %s; "+
		"--manifests prints them. It then checks the pod network, Services and cluster DNS too.", c.client.image, c.client.namespace)
}

// Manifests returns, as YAML, the objects that a run would create.
func (c *Cluster) Manifests(work Work) (string, error) {
	b := c.newBlueprint(work)
	objects := []any{b.lease(), b.service(usualNodePorts.last), b.localService()}
	for i, n := range c.nodes {
		objects = append(objects, b.pod(onHost, b.podName(onHost, i), n.Name), b.pod(probe, b.podName(probe, i), n.Name))
	}
	var text strings.Builder
	text.WriteString("# A run draws its own name and a free NodePort, and makes the Job the owner of the rest.\n")
	for _, object := range objects {
		document, err := yaml.Marshal(object)
		if err != nil {
			return "", err
		}
		text.WriteString("---\n" + string(document))
	}
	return text.String(), nil
}
