package diagnose

import (
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// OwnersWanted returns the ports of a node whose processes a concluded report would name.
func OwnersWanted(report *pb.Report, n *pb.Node) []*pb.PortState {
	return each.Where(n.GetPorts(), func(state *pb.PortState) bool {
		return len(state.GetListeners()) > 0 && (report.GetRequest().GetPair() != nil ||
			slices.ContainsFunc(report.GetFindings(), func(f *pb.Finding) bool { return blamesService(f, n, state) }))
	})
}

func blamesService(f *pb.Finding, n *pb.Node, state *pb.PortState) bool {
	aboutServices := []finding.Code{finding.ServiceMisbound, finding.ServiceStalled, finding.PortTaken}
	if !slices.Contains(aboutServices, finding.Code(f.GetCode())) || f.GetNode() != n.GetName() || f.GetInterface() != "" { // A device has no process.
		return false
	}
	held := port.FromProto(state.GetPort())
	return slices.ContainsFunc(f.GetPorts(), func(text string) bool {
		// TLS and HTTP are spoken on a TCP port.
		ranges, _ := port.ParseAll([]string{strings.NewReplacer("/tls", "/tcp", "/http", "/tcp").Replace(text)})
		return slices.ContainsFunc(ranges, func(r port.Range) bool { return r.Contains(held) })
	})
}

// NameOwners adds the listening processes to a concluded report's findings about a service.
func NameOwners(report *pb.Report) {
	for _, n := range report.GetNodes() {
		for _, state := range n.GetPorts() {
			for _, f := range report.GetFindings() {
				if state.GetOwners() != nil && blamesService(f, n, state) {
					f.Evidence = append(f.Evidence, "It is "+evidence.DescribeOwners(state.GetOwners())+".")
				}
			}
		}
	}
}
