// Package kube starts guest agents through the Kubernetes API: one on each node's own network, and
// one in a probe pod on its pod network.
//
// Control runs over exec, through the API server and the kubelets, so it needs neither the pod
// network nor cluster DNS.
//
// A run's objects belong to a Job that starts no pod, and whose deadline the run keeps putting off. So
// the cluster removes them by itself if probemeshctl is killed.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // The one provider that kubectl still has built in.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/probemesh/probemesh/ctl/internal/launch"
	"github.com/probemesh/probemesh/internal/base/version"
)

// DefaultImage has a shell for every processor that Kubernetes runs on.
const DefaultImage = "docker.io/library/busybox:1.37.0"

const (
	// The rate of requests is that of a kubelet.
	requestsPerSecond, requestBurst = 50, 100

	connectWait = 10 * time.Second
	requestWait = 30 * time.Second
)

// Options says which cluster to use, as kubectl's flags do, and what to run there.
type Options struct {
	Kubeconfig, Context, Namespace string
	Image, AgentDir                string
}

// Client is the way to one namespace of a cluster. It is safe for concurrent use.
type Client struct {
	config    *rest.Config
	api       *rest.RESTClient
	server    string // without credentials
	namespace string
	image     string
	agents    *launch.Shelf
}

// NewClient reads the kubeconfig, and contacts no one.
func NewClient(options Options) (*Client, error) {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // What matters comes back as an error.
	if options.Image == "" || strings.ContainsAny(options.Image, " \t\n") {
		return nil, fmt.Errorf("--image %q: want the name of an image, such as %s", options.Image, DefaultImage)
	}
	c := &Client{image: options.Image}
	err := c.configure(options)
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("--kube found no kubeconfig with a current context; give --kubeconfig or --context, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w; `kubectl config get-contexts` lists what it has", err)
	}
	if problems := rest.IsValidPathSegmentName(c.namespace); len(problems) > 0 {
		return nil, fmt.Errorf("--namespace %q: it %s", c.namespace, problems[0])
	}
	c.agents, err = launch.NewShelf(options.AgentDir)
	return c, err
}

func (c *Client) configure(options Options) (err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = options.Kubeconfig, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: options.Context}
	overrides.Context.Namespace = options.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if c.config, err = loader.ClientConfig(); err != nil {
		return err
	}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return err
	}

	// Objects are decoded here, so the client need know only the API's errors.
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	c.config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	c.config.QPS, c.config.Burst = requestsPerSecond, requestBurst
	c.config.UserAgent, c.config.WarningHandler = "probemeshctl/"+version.String(), rest.NoWarnings{}
	c.config.Dial = (&net.Dialer{Timeout: connectWait}).DialContext
	if c.api, err = rest.UnversionedRESTClientFor(c.config); err != nil {
		return err
	}
	address := c.api.Get().AbsPath().URL()
	c.server = address.Scheme + "://" + address.Host
	return nil
}

// The roots of the API groups.
const (
	core      = "/api/v1"
	batch     = "/apis/batch/v1"
	discovery = "/apis/discovery.k8s.io/v1"
)

// pathOf returns where the objects of one kind are in a namespace.
func pathOf(group, namespace, resource string) string {
	return group + "/namespaces/" + namespace + "/" + resource
}

func (c *Client) request(verb, path string, query url.Values) *rest.Request {
	request := c.api.Verb(verb).AbsPath(path)
	for name := range query {
		request.Param(name, query.Get(name))
	}
	return request
}

func (c *Client) get(ctx context.Context, path string, query url.Values, into any) error {
	return do(ctx, c.request("GET", path, query), into)
}

func (c *Client) post(ctx context.Context, path string, query url.Values, object, into any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return do(ctx, c.request("POST", path, query).SetHeader("Content-Type", "application/json").Body(body), into)
}

// remove waits for no kubelet, which may be out of reach. What an object owns goes with it.
func (c *Client) remove(ctx context.Context, path string) error {
	err := do(ctx, c.request("DELETE", path, url.Values{"gracePeriodSeconds": {"0"}, "propagationPolicy": {"Background"}}), nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// do decodes the answer, unless into is nil. It bounds a request whose context has no deadline.
func do(ctx context.Context, request *rest.Request, into any) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestWait)
		defer cancel()
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil || into == nil {
		return withoutURL(err)
	}
	body, _ := result.Raw() // Its error is the one above.
	return json.Unmarshal(body, into)
}

// withoutURL keeps the cause of a failed request. Its URL is long, and may hold a user's name.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
