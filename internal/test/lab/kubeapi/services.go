package kubeapi

import (
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// ServicePort is a port of a Service, and of its backends.
type ServicePort struct {
	UDP          bool
	Port, Target int32
}

// Backend is an endpoint of a Service.
type Backend struct {
	Address, Node, Pod string
	NotReady           bool
}

// AddService adds a Service that no run has made. It is all that a list of its namespace has.
func (a *API) AddService(namespace, name, clusterIP string, ports []ServicePort, backends ...Backend) {
	service := corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.ServiceSpec{ClusterIPs: []string{clusterIP}}}
	for i, p := range ports {
		described := corev1.ServicePort{Name: fmt.Sprint("port", i), Protocol: corev1.ProtocolTCP, Port: p.Port}
		if described.TargetPort.IntVal = p.Target; p.UDP {
			described.Protocol = corev1.ProtocolUDP
		}
		service.Spec.Ports = append(service.Spec.Ports, described)
	}
	a.Serve("/api/v1/namespaces/"+namespace+"/services", corev1.ServiceList{Items: []corev1.Service{service}})
	a.Serve("/api/v1/namespaces/"+namespace+"/services/"+name, service)
	a.Serve(slicesKey(namespace, name), endpointSlices(&service, backends))
	a.noteRules(clusterIP, ports, backends)
}

// AddDNS adds kube-system/kube-dns at DNSClusterIP.
func (a *API) AddDNS(backends ...Backend) {
	a.AddService("kube-system", "kube-dns", DNSClusterIP, []ServicePort{{UDP: true, Port: 53, Target: 53}, {Port: 53, Target: 53}}, backends...)
}

func slicesKey(namespace, service string) string { return "slices of " + namespace + "/" + service }

type object = map[string]any

func endpointSlices(service *corev1.Service, backends []Backend) object {
	var ports, endpoints []object
	for _, p := range service.Spec.Ports {
		ports = append(ports, object{"name": p.Name, "port": p.TargetPort.IntVal})
	}
	for _, b := range backends {
		endpoints = append(endpoints, object{
			"addresses": []string{b.Address}, "nodeName": b.Node, "targetRef": object{"name": b.Pod}, "conditions": object{"ready": !b.NotReady},
		})
	}
	return object{"items": []object{{"ports": ports, "endpoints": endpoints}}}
}

func (a *API) listSlices(w http.ResponseWriter, r *http.Request) {
	_, name, _ := strings.Cut(r.URL.Query().Get("labelSelector"), "=")
	a.mu.Lock()
	defer a.mu.Unlock()
	service := a.services[name]
	if service == nil {
		answer(w, a.fixed[slicesKey(r.PathValue("namespace"), name)])
		return
	}
	var backends []Backend
	for _, p := range a.pods {
		if labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(p.Labels)) {
			for _, address := range p.Status.PodIPs {
				backends = append(backends, Backend{Address: address.IP, Node: p.Spec.NodeName, Pod: p.Name})
			}
		}
	}
	answer(w, endpointSlices(service, backends))
}

// allocate gives a new Service its address, or says why not. There is one NodePort to be had.
func allocate(service *corev1.Service) (refusal string) {
	if asked := service.Spec.Ports[0].NodePort; asked != 0 && asked != NodePort {
		return fmt.Sprintf("Invalid value: %d: provided port is not in the valid range. The range of valid ports is %d-%[2]d", asked, NodePort)
	}
	service.Spec.ClusterIPs = []string{ClusterIP}
	if service.Spec.InternalTrafficPolicy != nil {
		service.Spec.ClusterIPs = []string{LocalClusterIP}
	}
	return ""
}
