package kube

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/probemesh/probemesh/internal/base/words"
)

// right is a verb on a resource of the run's namespace, as a SelfSubjectAccessReview has it.
type right struct {
	Verb        string `json:"verb"`
	Group       string `json:"group"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace"`
}

func (r right) String() string {
	return r.Verb + " " + strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")
}

func rightsTo(group, resource string, verbs ...string) (rights []right) {
	for _, verb := range verbs {
		rights = append(rights, right{Verb: verb, Group: group, Resource: resource})
	}
	return rights
}

// Nothing is created that could not be removed.
var (
	podRights     = append(rightsTo("", "pods", "create", "watch", "delete"), right{Verb: "create", Resource: "pods", Subresource: "exec"})
	serviceRights = rightsTo("", "services", "create", "delete")
	leaseRights   = rightsTo("batch", "jobs", "create", "patch", "delete")
)

type accessReview struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		ResourceAttributes right `json:"resourceAttributes"`
	} `json:"spec"`
	Status struct {
		Allowed bool `json:"allowed"`
	} `json:"status"`
}

// demand returns an error that names every right which the user lacks.
func (c *Client) demand(ctx context.Context, rights []right) error {
	var lacked []string
	for _, r := range rights {
		r.Namespace = c.namespace
		review := accessReview{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"}
		review.Spec.ResourceAttributes = r
		if err := c.post(ctx, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", nil, review, &review); err != nil {
			return fmt.Errorf("asking %s whether you may %s: %w", c.server, r, err)
		}
		if !review.Status.Allowed {
			lacked = append(lacked, r.String())
		}
	}
	if len(lacked) > 0 {
		return fmt.Errorf("you may not %s in the namespace %s; give --namespace with one where you may, or ask for the rights in docs/pods.md",
			words.List(lacked), c.namespace)
	}
	return nil
}

// rehearse has the API server judge a host pod without making it, so that a refusal of them all is said once.
func (l *Launch) rehearse(ctx context.Context) error {
	pod := l.pod(onHost, l.podName(onHost, 0), l.places[0].node.Name)
	err := l.client.post(ctx, pathOf(core, l.namespace, "pods"), url.Values{"dryRun": {"All"}}, pod, nil)
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%w; create it, or give --namespace with another", err)
	case strings.Contains(err.Error(), "violates PodSecurity"):
		return fmt.Errorf("the namespace %s admits no pod on a node's own network, because of its Pod Security level; "+
			"give --namespace with one that does, such as kube-system, or make one: `kubectl create namespace probemesh && "+
			"kubectl label namespace probemesh pod-security.kubernetes.io/enforce=privileged`", l.namespace)
	default:
		return fmt.Errorf("the cluster refuses the agents' pods: %w; give --namespace with one that admits them, such as kube-system; "+
			"`probemeshctl plan --kube --manifests` prints them", err)
	}
}
