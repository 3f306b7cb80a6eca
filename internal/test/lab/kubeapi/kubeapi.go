// Package kubeapi plays a cluster's API server and kubelets in a lab, so that the real
// `probemeshctl --kube` runs with neither. An exec starts its command on one of the lab's hosts.
//
//	l.Plain(1, 2)
//	api := kubeapi.Start(l)
//	api.AddPlainNodes(l.BridgedPods(1, 2))
//	api.Ctl().Report("check").WantPass()
//
// The test builds the pods' hosts. Their Services and DNS work, unless it takes those over.
package kubeapi

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// What the API gives a run's Services.
const (
	ServiceNetwork = "198.19.64.0/24"
	APIClusterIP   = "198.19.64.1"
	DNSClusterIP   = "198.19.64.10"
	ClusterIP      = "198.19.64.20"
	LocalClusterIP = "198.19.64.21"
	NodePort       = 30080
)

// The images that nodes have. With AgentImage a run spares the copy.
const (
	StockImage = "docker.io/library/busybox:1.37.0"
	AgentImage = "lab.test/busybox-with-agent"
)

// The way to the API, which listens on the operator's workstation.
const (
	Kubeconfig = "kubeconfig"
	Namespace  = "default"
	Port       = 6443
	Token      = "the-labs-bearer-token"
)

// API is the stand-in. Its methods may be called while a run is under way.
type API struct {
	lab      *lab.Lab
	programs string // the folder of those under test

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced at each change
	nodes    []*Node
	fixed    map[string]any // by path
	denied   map[string]bool
	refusals map[string]string // by resource
	pods     map[string]*pod
	events   []corev1.Event
	services map[string]*corev1.Service
	jobs     map[string]bool
	created  []string
	onCreate func(resource string)

	rules   []Rule // of the Services that no run has made
	proxied int    // how many nodes Ctl has given their rules
	manual  bool
}

// Start serves an API with no Nodes until the test ends, and writes the kubeconfig.
func Start(l *lab.Lab) *API {
	a := &API{
		lab: l, programs: filepath.Dir(l.AgentPath()), changed: make(chan struct{}), fixed: map[string]any{}, denied: map[string]bool{},
		refusals: map[string]string{}, pods: map[string]*pod{}, services: map[string]*corev1.Service{}, jobs: map[string]bool{},
	}
	server := &httptest.Server{Listener: l.Operator.Listen(lab.Mgmt(254), Port), Config: &http.Server{Handler: a.routes(), ErrorLog: log.New(io.Discard, "", 0)}}
	server.StartTLS()
	l.Cleanup(func() { server.Config.Close() })
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	l.WriteFile(Kubeconfig, fmt.Sprintf(`current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: %q, tls-server-name: example.com, certificate-authority-data: %s}}]
users: [{name: lab, user: {token: %s}}]
`, server.URL, base64.StdEncoding.EncodeToString(authority), Token))
	a.AddService(Namespace, "kubernetes", APIClusterIP, []ServicePort{{Port: 443, Target: Port}}, Backend{Address: lab.Mgmt(254)})
	return a
}

// Ctl returns probemeshctl --kube on the operator's workstation.
func (a *API) Ctl() lab.Ctl {
	a.runServices()
	return a.lab.Operator.Ctl("--kube", "--kubeconfig", Kubeconfig, "--image", AgentImage)
}

// change runs f under the lock, and wakes the watches.
func (a *API) change(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
	close(a.changed)
	a.changed = make(chan struct{})
}

// Serve answers a GET of a path, whatever its query, with an object.
func (a *API) Serve(path string, object any) { a.change(func() { a.fixed[path] = object }) }

// Deny takes rights away, each written like "list nodes" or "create pods/exec".
func (a *API) Deny(rights ...string) {
	a.change(func() {
		for _, right := range rights {
			a.denied[right] = true
		}
	})
}

// Refuse has admission refuse every new object of a resource, such as "pods", with a message.
func (a *API) Refuse(resource, message string) { a.change(func() { a.refusals[resource] = message }) }

// OnCreate has f called once an object is stored, and before the client is told.
func (a *API) OnCreate(f func(resource string)) { a.change(func() { a.onCreate = f }) }

// Created returns every object that a client has made so far, as it was sent.
func (a *API) Created() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.created)
}

// Left names those that have not been deleted. No garbage is collected here.
func (a *API) Left() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Concat(slices.Sorted(maps.Keys(a.jobs)), slices.Sorted(maps.Keys(a.services)), slices.Sorted(maps.Keys(a.pods)))
}
