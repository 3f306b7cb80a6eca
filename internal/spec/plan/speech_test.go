package plan

import (
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestMistakesInWhatIsSpoken(t *testing.T) {
	for want, rule := range map[string]*pb.Rule{
		"name at most 16":          {Ports: []string{"30000-32767/tls"}},
		"two protocols":            {Ports: []string{"2379-2381/tls", "HTTP/2381"}},
		"no certificate to verify": {Ports: []string{"6443/tcp", "80/http"}, CaPem: "a CA"},
	} {
		rule.From, rule.To = []string{"all"}, []string{"all"}
		if _, err := ParseScope(&pb.Request{Spec: &pb.Spec{Rules: []*pb.Rule{rule}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want an error with %q", rule.GetPorts(), err, want)
		}
	}
}
