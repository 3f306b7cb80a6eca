package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	crowdedNode   = 3 // The last of its lab.
	crowdedRoutes = 5000
	crowdedVeths  = 250
	closedPorts   = "7001,7002,7003,7004,7005,7006,7007,7008,7009,7010"
)

// BenchmarkCrowded checks three joined nodes, of which one has kube-proxy's rules, many routes and
// many pods, by turns with three bare ones. For a NodePort it also takes three of which one has that
// Service and no other. Memory is the most that the crowded node's agent has had.
func BenchmarkCrowded(b *testing.B) {
	rules, err := strconv.Atoi(cmp.Or(os.Getenv("RULES"), "50000"))
	if err != nil || rules < 100 {
		b.Fatalf("RULES=%s: want a number from 100 up", os.Getenv("RULES"))
	}
	for _, mode := range proxyModes {
		b.Run(mode.name, func(b *testing.B) {
			bare, lone, crowded := servingRack(b), servingRack(b), servingRack(b)
			pods := map[*lab.Lab]*lab.Service{
				lone:    crowd(lone.Node(crowdedNode), 1, 0),
				crowded: crowd(crowded.Node(crowdedNode), crowdedVeths, crowdedRoutes),
			}
			mode.load(b, lone.Node(crowdedNode), 0)
			mode.load(b, crowded.Node(crowdedNode), rules)
			for _, l := range []*lab.Lab{bare, lone, crowded} {
				l.StartMesh("--state", "joined")
			}
			passes := func(ports string) func(*lab.Lab) {
				return func(l *lab.Lab) { l.Ctl().Report("matrix", "--port", ports).WantPass() }
			}

			sound := compare(b, "served", bare, crowded, 0, passes(portList))
			compare(b, "closed", bare, crowded, 0, passes(closedPorts))
			compare(b, "range", bare, crowded, 0, passes("30000-32767"))
			nodePort := func(l *lab.Lab) {
				report := l.Ctl().Report("matrix", "--port", strconv.Itoa(servedNodePort)).WantPass()
				forwards := slices.ContainsFunc(report.Node(l.Node(crowdedNode).Name).GetPorts(), (*pb.PortState).GetMaybeServed)
				if forwards != (l != bare) {
					b.Fatalf("taken for forwarded: %v", forwards)
				}
				if forwards && len(pods[l].Clients()) > 0 {
					b.Fatalf("the pod has had the clients %v", pods[l].Clients())
				}
			}
			compare(b, "nodeport", bare, crowded, 0, nodePort)
			// A forwarded port is probed more slowly than a closed one, and in more rounds, on any node.
			compare(b, "nodeport-on-both", lone, crowded, 0, nodePort)

			mode.drop(bare.Node(crowdedNode), ports[0])
			mode.drop(crowded.Node(crowdedNode), ports[0])
			compare(b, "dropped", bare, crowded, sound, func(l *lab.Lab) {
				rule := fmt.Sprintf("tcp dport %d drop", ports[0])
				check(l, []lab.Finding{{Code: "firewall-block", Node: l.Node(crowdedNode).Name, Direction: lab.Ingress, Text: rule}})
			})
		})
	}
}

func servingRack(b *testing.B) *lab.Lab {
	b.Helper()
	l := rack(b, crowdedNode)
	for _, node := range l.Nodes() {
		for _, port := range ports {
			node.ServeTCP(port)
		}
	}
	return l
}

// crowd gives a node its pods and its routes to those of others, and returns what serves the NodePort.
func crowd(node *lab.Host, veths, routes int) *lab.Service {
	var service *lab.Service
	for i := range veths {
		cable, address := fmt.Sprintf("cali%011x", i), nthAddress(localPod, i)
		pod := node.AddPod(fmt.Sprint("pod", i), cable, 1500)
		node.SetRoute(lab.Route{To: address + "/32", Device: cable})
		if address == localPod {
			pod.Link("eth0").AddAddress(address + "/32")
			pod.SetRoute(lab.Route{To: "0.0.0.0/0", Device: "eth0"})
			service = pod.ServeTCP(podPort)
		}
	}
	for i := range routes {
		node.SetRoute(lab.Route{To: nthAddress("10.129.0.0", 64*i) + "/26", Via: lab.Mgmt(1)})
	}
	return service
}

// compare runs a check in both labs by turns, and returns the crowded one's median time. It also
// reports how much more that is than an earlier time, if there is one.
func compare(b *testing.B, name string, bare, crowded *lab.Lab, earlier time.Duration, run func(*lab.Lab)) (took time.Duration) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		times, work := map[*lab.Lab][]time.Duration{}, map[*lab.Lab][]time.Duration{}
		for b.Loop() {
			for _, l := range []*lab.Lab{bare, crowded} {
				// As kube-proxy does, change the rules, so that no run gains by the last.
				l.Node(crowdedNode).Firewall(lab.Forward).Count().Remove()
				agent := l.Node(crowdedNode).Agent()
				used, begun := agent.Usage().CPU, time.Now()
				run(l)
				times[l], work[l] = append(times[l], time.Since(begun)), append(work[l], agent.Usage().CPU-used)
			}
		}
		took = middle(times[crowded])
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took.Seconds(), "s")
		b.ReportMetric(middle(times[bare]).Seconds(), "bare-s")
		b.ReportMetric((took - middle(times[bare])).Seconds(), "s-extra")
		b.ReportMetric(took.Seconds()/middle(times[bare]).Seconds(), "x-bare")
		b.ReportMetric(middle(work[crowded]).Seconds(), "cpu-s")
		b.ReportMetric(middle(work[bare]).Seconds(), "bare-cpu-s")
		b.ReportMetric(float64(crowded.Node(crowdedNode).Agent().Usage().PeakResident)/mebibyte, "MiB")
		b.ReportMetric(float64(bare.Node(crowdedNode).Agent().Usage().PeakResident)/mebibyte, "bare-MiB")
		if earlier > 0 {
			b.ReportMetric((took - earlier).Seconds(), "s-more")
		}
	})
	return took
}
