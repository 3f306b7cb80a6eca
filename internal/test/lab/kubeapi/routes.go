package kubeapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/probemesh/probemesh/internal/base/each"
)

func (a *API) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern, right string, handler http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if a.authorize(w, r, strings.Replace(right, "*", path.Base(r.URL.Path), 1)) {
				handler(w, r)
			}
		})
	}
	const core, batch = "/api/v1/namespaces/{namespace}/", "/apis/batch/v1/namespaces/{namespace}/"
	handle("GET /api/v1/nodes", "list nodes", a.listNodes)
	handle("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "", a.review)
	handle("GET /apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices", "list endpointslices", a.listSlices)
	handle("GET "+core+"pods", "watch pods", a.watchPods)
	handle("GET "+core+"events", "watch events", a.watchEvents)
	handle(core+"pods/{name}/exec", "create pods/exec", a.exec)
	handle("PATCH "+batch+"jobs/{name}", "patch jobs", func(w http.ResponseWriter, _ *http.Request) { answer(w, object{}) })
	for resource, group := range map[string]string{"pods": core, "services": core, "jobs": batch} {
		handle("POST "+group+resource, "create "+resource, func(w http.ResponseWriter, r *http.Request) { a.create(w, r, resource) })
		handle("DELETE "+group+resource+"/{name}", "delete "+resource, func(w http.ResponseWriter, r *http.Request) { a.remove(w, r, resource) })
	}
	handle("/", "list *", a.serveFixed)
	return mux
}

func (a *API) authorize(w http.ResponseWriter, r *http.Request, right string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case r.Header.Get("Authorization") != "Bearer "+Token:
		refuse(w, http.StatusUnauthorized, "Unauthorized")
	case a.denied[right]:
		refuse(w, http.StatusForbidden, `User "lab" cannot `+right)
	default:
		return true
	}
	return false
}

func answer(w http.ResponseWriter, object any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object) // The client may have gone.
}

func refuse(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	answer(w, metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Message: message})
}

// serveFixed takes any other path that ends in a plural for an empty list.
func (a *API) serveFixed(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if fixed, found := a.fixed[r.URL.Path]; found {
		answer(w, fixed)
	} else if strings.HasSuffix(r.URL.Path, "s") {
		answer(w, object{"items": []object{}})
	} else {
		refuse(w, http.StatusNotFound, r.URL.Path+" not found")
	}
}

func (a *API) listNodes(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	answer(w, corev1.NodeList{Items: each.Map(a.nodes, (*Node).object)})
}

func (a *API) review(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Spec struct {
			ResourceAttributes struct{ Verb, Resource, Subresource string }
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	right := asked.Spec.ResourceAttributes
	a.mu.Lock()
	defer a.mu.Unlock()
	answer(w, object{"status": object{"allowed": !a.denied[right.Verb+" "+path.Join(right.Resource, right.Subresource)]}})
}

func (a *API) create(w http.ResponseWriter, r *http.Request, resource string) {
	sent, _ := io.ReadAll(r.Body) // Half an object does not decode.
	var made any
	var code int
	var refusal string
	var announce func(string)
	a.change(func() {
		switch code, refusal = http.StatusForbidden, a.refusals[resource]; {
		case r.PathValue("namespace") != Namespace:
			code, refusal = http.StatusNotFound, fmt.Sprintf("namespaces %q not found", r.PathValue("namespace"))
		case refusal == "" && !r.URL.Query().Has("dryRun"):
			if made, refusal = a.store(resource, sent); refusal == "" {
				a.created, announce = append(a.created, string(sent)), a.onCreate
			}
		}
	})
	if refusal != "" {
		refuse(w, code, refusal)
		return
	}
	if announce != nil {
		announce(resource)
	}
	answer(w, made)
}

// store needs the lock.
func (a *API) store(resource string, sent []byte) (made any, refusal string) {
	pod, service, job := new(corev1.Pod), new(corev1.Service), new(metav1.PartialObjectMetadata)
	made = map[string]any{"pods": pod, "services": service, "jobs": job}[resource]
	if err := json.Unmarshal(sent, made); err != nil {
		return nil, err.Error()
	}
	switch resource {
	case "pods":
		pod.UID = "a-pod"
		a.admit(pod)
	case "services":
		if refusal = allocate(service); refusal == "" {
			a.services[service.Name] = service
			a.switchNodePorts(service, true)
		}
	case "jobs":
		job.UID, a.jobs[job.Name] = "a-job", true
	}
	return made, refusal
}

func (a *API) remove(w http.ResponseWriter, r *http.Request, resource string) {
	a.change(func() {
		switch name := r.PathValue("name"); {
		case resource == "jobs" && a.jobs[name]:
			delete(a.jobs, name)
		case resource == "services" && a.services[name] != nil:
			a.switchNodePorts(a.services[name], false)
			delete(a.services, name)
		case resource == "pods" && a.pods[name] != nil:
			close(a.pods[name].deleted)
			delete(a.pods, name)
		default:
			refuse(w, http.StatusNotFound, name+" not found")
			return
		}
		answer(w, object{})
	})
}

// watch sends each of the objects that list returns, once. list is called under the lock.
func (a *API) watch(w http.ResponseWriter, r *http.Request, list func() map[string]any) {
	for sent := map[string]bool{}; ; {
		a.mu.Lock()
		current, changed := list(), a.changed
		a.mu.Unlock()
		for key, item := range current {
			if !sent[key] {
				sent[key] = true
				answer(w, object{"type": "ADDED", "object": item})
			}
		}
		_ = http.NewResponseController(w).Flush() // The context tells if the client has gone.
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

func (a *API) watchPods(w http.ResponseWriter, r *http.Request) {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil || !r.URL.Query().Has("watch") {
		a.serveFixed(w, r)
		return
	}
	a.watch(w, r, func() map[string]any {
		selected := map[string]any{}
		for name, p := range a.pods {
			if selector.Matches(labels.Set(p.Labels)) {
				selected[name] = p.Pod
			}
		}
		return selected
	})
}

func (a *API) watchEvents(w http.ResponseWriter, r *http.Request) {
	a.watch(w, r, func() map[string]any {
		events := map[string]any{}
		for i, event := range a.events {
			events[fmt.Sprint(i)] = event
		}
		return events
	})
}
