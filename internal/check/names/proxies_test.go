package names_test

import (
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestMissingProxyExceptions(t *testing.T) {
	const (
		nodes = "10.20.0.0/16,n1,n2"
		rest  = "10.30.0.9,10.96.0.0/12,api.example,10.20.9.9"
	)
	spec := &pb.Spec{
		Vips: []string{"10.30.0.9"}, ClusterRanges: []*pb.ClusterRange{{Cidr: "10.96.0.0/12"}},
		Endpoints: []*pb.ExternalEndpoint{{Url: "tls://api.example:6443", OfCluster: true}, {Url: "https://registry.example"}, {Url: "tcp://10.20.9.9:6443", From: []string{"all"}}},
	}
	for variables, want := range map[string]string{
		"HTTPS_PROXY=p": nodes + "," + rest,
		"HTTP_PROXY=p":  "",
		"https_proxy=p NO_PROXY=10.0.0.0/8,n1,n2,.example":                "",
		"HTTPS_PROXY=p NO_PROXY=* no_proxy=" + nodes:                      strings.TrimSuffix(rest, ",10.20.9.9"),
		"HTTPS_PROXY=p NO_PROXY=10.20.*,n1:6443,n2:22," + rest:            "10.20.0.0/16,n2",
		"HTTPS_PROXY=p NO_PROXY=10.96.0.0/16,10.30.0.9,.example," + nodes: "10.96.0.0/12",
	} {
		report, err := fixture.Run(fixture.Flat(2), &pb.Request{Ports: []string{"6443"}, Spec: spec})
		if err != nil {
			t.Fatal(err)
		}
		env := &pb.ProxyEnvironment{User: "kubelet.service"}
		for variable := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(variable, "=")
			env.Variables = append(env.Variables, &pb.ProxyVariable{Name: name, Value: value})
		}
		for _, n := range report.GetNodes() {
			n.Proxies = &pb.Proxies{Environments: []*pb.ProxyEnvironment{env}}
		}
		got := each.Map(concluded(t, report).GetFindings(), func(f *pb.Finding) string { return strings.Fields(f.GetRemedy())[1] })
		if strings.Join(got, " | ") != want {
			t.Errorf("%s: got %q, want %q", variables, got, want)
		}
	}
}
