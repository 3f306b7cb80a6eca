package services

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

const apiAddress = "198.19.64.1"

// world says how a made-up cluster departs from a sound one. Its functions return nil for what is sound.
type world struct {
	nodes, dnsPods int
	edit           func(*pb.Report)
	result         func(Call) *pb.CallResult
	translation    func(node string, flow *pb.ServiceFlow) *pb.Translation
	earlier        []*finding.Finding
}

func ended(end pb.ExchangeEnd) *pb.CallResult {
	return &pb.CallResult{Exchange: &pb.Exchange{Step: pb.ExchangeStep_EXCHANGE_STEP_CONNECT, End: end}}
}

var (
	silent  = ended(pb.ExchangeEnd_EXCHANGE_END_TIMEOUT)
	refusal = ended(pb.ExchangeEnd_EXCHANGE_END_REFUSED)

	forbidden = &pb.CallResult{Forbidden: true, Skipped: "no agent probes it"}
)

// failing gives some calls a result.
func failing(result *pb.CallResult, which func(Call) bool) func(Call) *pb.CallResult {
	return func(c Call) *pb.CallResult {
		if which(c) {
			return result
		}
		return nil
	}
}

func (w world) report() *pb.Report {
	report := fixture.Report(fixture.Flat(w.nodes), "10250")
	both := func(port, nodePort uint32) []*pb.ClusterServicePort {
		return []*pb.ClusterServicePort{{Port: port, TargetPort: port, NodePort: nodePort}, {Udp: true, Port: port, TargetPort: port, NodePort: nodePort}}
	}
	dns := &pb.ClusterService{Namespace: "kube-system", Name: "kube-dns", Addresses: []string{"198.19.64.10"}, Ports: both(53, 0)}
	for i := range w.dnsPods {
		dns.Backends = append(dns.Backends, &pb.ClusterBackend{Address: fmt.Sprintf("198.18.%d.53", i+1), Node: fmt.Sprint("n", i+1), Pod: fmt.Sprint("dns", i+1), Ready: true})
	}
	report.Request.Cluster = &pb.Cluster{
		PodPort: 9047, Dns: &pb.ClusterDns{Service: dns},
		Own:          &pb.ClusterService{Addresses: []string{"198.19.64.20"}, Ports: both(9047, 30080)},
		LocalService: &pb.ClusterService{Addresses: []string{"198.19.64.21"}, Ports: both(9047, 0)[:1]},
		Api: &pb.ClusterService{
			Namespace: "default", Name: "kubernetes", Addresses: []string{apiAddress}, Ports: []*pb.ClusterServicePort{{Port: 443, TargetPort: 6443}},
			Backends: []*pb.ClusterBackend{{Address: "192.0.2.1", Ready: true}, {Address: "192.0.2.2", Ready: true}},
		},
	}
	report.ServiceSurvey = new(pb.ServiceSurvey)
	for i, n := range report.GetNodes() {
		address := fmt.Sprintf("198.18.%d.2", i+1)
		n.ProbePod = &pb.ProbePod{Addresses: []string{address}, NameServers: dns.GetAddresses(), Host: fixture.Host("pod", fixture.NIC("eth0", address+"/24"))}
		report.ServiceSurvey.Nodes = append(report.ServiceSurvey.Nodes, &pb.NodeSurvey{Node: n.GetName()})
	}
	if w.edit != nil {
		w.edit(report)
	}
	return report
}

// survey takes the steps of a run. It returns how many calls went to live services.
func (w world) survey(report *pb.Report) (live int) {
	s := NewSurvey(report)
	read := func() {
		for node, request := range s.Readings() {
			s.RecordRules(node, &pb.ServiceRules{Translations: each.Map(request.GetFlows(), func(flow *pb.ServiceFlow) *pb.Translation {
				t := &pb.Translation{State: present}
				if w.translation != nil {
					t = cmp.Or(w.translation(node, flow), t)
				}
				t.Flow = flow
				return t
			})})
		}
	}
	call := func(calls []Call) {
		for _, c := range calls {
			result := ended(pb.ExchangeEnd_EXCHANGE_END_ANSWERED)
			result.Addresses, result.AnsweredBy = []string{apiAddress}, new(c.from.position)
			if near := s.passedOver(c); near != nil {
				result.AnsweredBy = new(s.following(near, 1)[0].position)
			}
			if w.result != nil {
				result = cmp.Or(w.result(c), result)
			}
			if s.Record(c, result); c.IsLive() {
				live++
			}
		}
	}
	read()
	call(s.Unsettled())
	call(s.LiveCalls())
	call(s.FollowUps())
	call(s.Controls())
	read()
	return live
}

// diagnose returns the findings, and why the visits that none fails have not passed.
func (w world) diagnose(t *testing.T) (found []*finding.Finding, open []string) {
	t.Helper()
	report := w.report()
	w.survey(report)
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	c, err := check.NewCase(ev)
	if err != nil {
		t.Fatal(err)
	}
	c = c.With(w.earlier...)
	found = findings(c)
	for _, visit := range visits(c.With(found...)) {
		failed := slices.ContainsFunc(found, func(f *finding.Finding) bool { return slices.Contains(f.Visits, visit.Visit) })
		if !failed && !visit.Optional && visit.Answer != check.Proved {
			open = append(open, visit.Detail)
		}
	}
	return found, each.Unique(open)
}

func isOwn(c Call) bool { return c.kind == clusterIP || c.kind == hairpin || c.kind == nodePort }

func ownAbsent(_ string, flow *pb.ServiceFlow) *pb.Translation {
	if number := flow.GetPort().GetNumber(); number == 9047 || number == 30080 {
		return &pb.Translation{State: absent}
	}
	return nil
}

func TestCauses(t *testing.T) {
	to := func(address string) func(Call) bool { return func(c Call) bool { return c.addr.String() == address } }
	for name, test := range map[string]struct {
		world
		want, open string
	}{
		"a sound node alone": {world{nodes: 1, dnsPods: 1}, "", ""},
		"a node alone, whose proxy has stopped": {
			world{nodes: 1, dnsPods: 1, result: failing(silent, isOwn), translation: ownAbsent},
			"service-rules n1: n1's Service rules are out of date", "",
		},
		"every proxy has stopped": {
			world{nodes: 4, dnsPods: 2, result: failing(silent, isOwn), translation: ownAbsent},
			"service-rules : no node passes on connections to the run's ClusterIP, the run's node-local Service and the run's NodePort", "",
		},
		"one API server is down, and every call through the Service was lucky": {
			world{nodes: 4, dnsPods: 2, result: failing(refusal, to("192.0.2.2"))},
			"service-absent : the API server at 192.0.2.2:6443 refuses TCP", "",
		},
		"the same, and none was": {
			world{nodes: 4, dnsPods: 2, result: failing(refusal, func(c Call) bool { return to("192.0.2.2")(c) || c.kind == apiService })},
			"service-absent : the API server at 192.0.2.2:6443 refuses TCP", "",
		},
		"API servers that only their Service leads to": {
			world{nodes: 4, dnsPods: 2, result: failing(silent, func(c Call) bool { return c.kind == apiServer })}, "", "",
		},
		"a DNS pod with another address for the API": {
			world{nodes: 4, dnsPods: 2, result: failing(&pb.CallResult{Exchange: &pb.Exchange{End: pb.ExchangeEnd_EXCHANGE_END_ANSWERED}, Addresses: []string{"203.0.113.1"}}, to("198.18.2.53"))},
			"dns-mismatch n2: the DNS pod dns2 on n2 gives 203.0.113.1 for kubernetes.default.svc.cluster.local, which is at 198.19.64.1", "",
		},
		"a DNS pod that was replaced during the run": {
			world{nodes: 4, dnsPods: 2, result: failing(silent, to("198.18.2.53")), translation: func(_ string, flow *pb.ServiceFlow) *pb.Translation {
				if flow.GetAddress() == "198.19.64.10" {
					return &pb.Translation{State: present, Backends: []string{"198.18.1.53", "198.18.3.53"}}
				}
				return nil
			}}, "", "",
		},
		"a DNS pod on a node whose pods are cut off": {
			world{
				nodes: 4, dnsPods: 2, earlier: []*finding.Finding{{Code: finding.LinkDown, Where: finding.Place{Node: "n2"}}},
				result: failing(silent, func(c Call) bool { return c.holder == "n2" || c.Node() == "n2" }),
			}, "", "hidden by the link-down finding",
		},
		"a plug-in's own policy": {
			world{
				nodes: 4, dnsPods: 2, result: failing(silent, Call.isDNS),
				translation: func(_ string, flow *pb.ServiceFlow) *pb.Translation {
					if flow.GetPort().GetNumber() == 53 {
						return &pb.Translation{State: present, Block: &pb.FirewallMatch{Action: pb.FirewallAction_FIREWALL_ACTION_DROP, Chain: "cali-fw-cali1"}}
					}
					return nil
				},
			}, "", "a policy of the network plug-in stops it",
		},
		"a namespace that admits only its own pods": {
			world{nodes: 4, dnsPods: 2, result: failing(silent, func(c Call) bool { return c.kind == nodePort }), edit: func(r *pb.Report) {
				r.Request.Cluster.Policies = []*pb.NetworkPolicy{{
					Namespace: "a", Name: "b", SelectsProbePods: true, Ingress: true, IngressRules: []*pb.PolicyRule{{ProbePods: true, AnyPort: true}},
				}}
			}}, "", "the NetworkPolicy a/b does not allow it",
		},
		"the DNS Service is gone": {
			world{nodes: 4, result: failing(silent, Call.isDNS), edit: func(r *pb.Report) { r.Request.Cluster.Dns = nil }},
			"dns-failure : pods on n1, n2, n3 and n4 are given the name server 198.19.64.10, which does not resolve kubernetes.default.svc.cluster.local", "",
		},
		"pods that are given a name server which no agent may call": {
			world{nodes: 2, dnsPods: 1, result: failing(forbidden, to("192.0.2.53")), edit: func(r *pb.Report) {
				r.Nodes[1].ProbePod.NameServers = []string{"192.0.2.53"}
			}}, "", forbidden.GetSkipped(),
		},
		"the same, only to fall back on": {
			world{nodes: 2, dnsPods: 1, result: failing(forbidden, to("192.0.2.53")), edit: func(r *pb.Report) {
				r.Nodes[1].ProbePod.NameServers = []string{"198.19.64.10", "192.0.2.53"}
			}}, "", "",
		},
		"an idle DNS Service that no pod asks": {
			world{nodes: 2, result: failing(refusal, to("198.19.64.10")), edit: func(r *pb.Report) {
				for _, n := range r.GetNodes() {
					n.ProbePod.NameServers = []string{"192.0.2.53"}
				}
			}}, "", "",
		},
	} {
		found, open := test.diagnose(t)
		got := each.Map(found, func(f *finding.Finding) string { return fmt.Sprintf("%s %s: %s", f.Code, f.Where.Node, f.Message) })
		if strings.Join(got, "\n") != test.want || strings.Join(open, "\n") != test.open {
			t.Errorf("%s: got %q and unchecked %q, want %q and %q", name, got, open, test.want, test.open)
		}
	}
}

func TestLiveCallsGrowOnlyWithTheNodes(t *testing.T) {
	const nodes, mostEach = 120, 20
	w := world{nodes: nodes, dnsPods: 40, result: failing(silent, Call.IsLive)}
	if live := w.survey(w.report()); live > mostEach*nodes {
		t.Errorf("%d calls from %d nodes", live, nodes)
	}
}

func TestNoCallFailsUnnoticed(t *testing.T) {
	results := []*pb.CallResult{silent, refusal, {}, {Exchange: &pb.Exchange{End: pb.ExchangeEnd_EXCHANGE_END_ANSWERED}, ResponseCode: "SERVFAIL"},
		{Exchange: &pb.Exchange{Step: pb.ExchangeStep_EXCHANGE_STEP_REQUEST, End: pb.ExchangeEnd_EXCHANGE_END_TIMEOUT}}}
	for seed := range uint64(400) {
		dice, ownFailed := rand.New(rand.NewPCG(seed, 0)), false
		odds := 2 + dice.IntN(12)
		found, open := world{
			nodes: 1 + dice.IntN(4), dnsPods: dice.IntN(4),
			result: func(c Call) *pb.CallResult {
				if dice.IntN(odds) > 0 {
					return nil
				}
				result := results[dice.IntN(len(results))]
				ownFailed = ownFailed || result == silent && (c.kind == clusterIP || c.kind == dnsService || c.kind == apiService)
				return result
			},
			translation: func(node string, flow *pb.ServiceFlow) *pb.Translation {
				die := rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE(fmt.Append(nil, node, flow.GetAddress())))))
				block := &pb.FirewallMatch{Action: pb.FirewallAction_FIREWALL_ACTION_DROP, Chain: "FORWARD"}
				odd := []*pb.Translation{{}, {State: absent}, {State: noEndpoints}, {State: present, Block: block}, {State: present, Backends: []string{"198.18.9.9"}}}
				if die.IntN(odds) > 0 {
					return nil
				}
				return odd[die.IntN(len(odd))]
			},
		}.diagnose(t)
		if ownFailed && len(found)+len(open) == 0 {
			t.Errorf("seed %d: a call failed, and all has passed", seed)
		}
		for _, f := range found {
			if strings.Contains(f.Message, "  ") || strings.HasSuffix(f.Message, " ") || f.Remedy == "" && f.Joins == nil {
				t.Errorf("seed %d: a finding lacks words: %+v", seed, f)
			}
		}
	}
}
