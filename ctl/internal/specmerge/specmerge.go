// Package specmerge makes one spec of the files and profiles that a check is given.
package specmerge

import (
	"errors"
	"io"
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory"
	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec"
)

// usualAPIPort is where profiles expect the Kubernetes API.
const usualAPIPort = 6443

// Files names what to read. The path "-" is standard input.
type Files struct {
	Specs       []string
	Profiles    []string
	Inventories []string
	// Cluster is what the API of a running cluster says, if it was asked.
	Cluster *listing.Listing
	// Narrowed means that the command asks for certain ports, or only for the nodes, and so for no profile that it does not name.
	Narrowed bool
}

// Gathered is what the files say.
type Gathered struct {
	Spec *pb.Spec
	// Hosts is the spec's nodes, with their logins, which no report holds.
	Hosts []listing.Host
	// Facts is for a plan alone, since it tells of the logins too.
	Facts []*pb.Fact
}

// Empty reports whether there is nothing to read.
func (f Files) Empty() bool {
	return len(f.Specs)+len(f.Profiles)+len(f.Inventories) == 0 && f.Cluster == nil
}

// Read gives the spec file the last word, where an inventory says otherwise.
func (f Files) Read(stdin io.Reader) (g Gathered, err error) {
	if slices.Contains(f.Specs, "-") && slices.Contains(f.Inventories, "-") {
		return g, errors.New("the spec and an inventory cannot both come from standard input; put one in a file")
	}
	if g.Spec, err = spec.LoadAll(f.Specs, stdin); err != nil {
		return g, err
	}
	if err := spec.Include(g.Spec, f.Profiles...); err != nil {
		return g, err
	}
	var listed listing.Listing
	if len(f.Inventories) > 0 {
		if listed, err = inventory.Load(f.Inventories, stdin); err != nil {
			return g, err
		}
	}
	if f.Cluster != nil {
		if listed, err = inventory.Unite(*f.Cluster, listed); err != nil {
			return g, err
		}
	}
	if err := deploy(g.Spec, &listed, f.Narrowed); err != nil {
		return g, err
	}
	own := each.Map(g.Spec.GetNodes(), func(record *pb.NodeRecord) listing.Host { return listing.Host{NodeRecord: record} })
	if g.Hosts, err = inventory.MergeHosts(own, listed.Hosts); err != nil {
		return g, err
	}
	g.Spec.Nodes = each.Map(g.Hosts, func(host listing.Host) *pb.NodeRecord { return host.NodeRecord })
	add(g.Spec, listed)
	movePorts(g.Spec, listed.Deployment)
	narrowCalico(g.Spec, listed.Deployment)
	spareEtcdHosts(g.Spec)
	learnRanges(&listed)
	listed.DropRepeats()
	g.Spec.Remarks, g.Facts = listed.Remarks, listed.Facts
	return g, nil
}

func add(s *pb.Spec, listed listing.Listing) {
	if len(s.GetNetworks()) == 0 {
		s.Networks = listed.Networks
	}
	s.PresumedVips = each.Where(listed.VIPs, func(vip string) bool {
		return !slices.Contains(s.GetVips(), vip) && !slices.Contains(listed.NodeVIPs, vip)
	})
	s.Vips = listing.Add(s.Vips, listed.VIPs...)
	s.Endpoints = append(s.Endpoints, withTLS(listed.Endpoints)...)
	s.ClusterRanges = append(s.ClusterRanges, listed.ClusterRanges...)
	if listed.APIPort != 0 {
		moveAPI(s, listed.APIPort)
	}
}

func moveAPI(s *pb.Spec, number uint16) {
	for _, rule := range each.Where(s.GetRules(), (*pb.Rule).GetFromProfile) {
		for i, text := range rule.GetPorts() {
			if r, err := port.Parse(text); err == nil && r.First == usualAPIPort && r.Len() == 1 {
				r.First, r.Last = number, number
				rule.Ports[i] = r.String()
			}
		}
	}
}
