package spec

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// contradiction is the error for two files that differ on one thing. Neither wins, since a check that
// depends on the order of its files may be weaker than one of them asks.
func contradiction(here, there, what string) error {
	return fmt.Errorf("%s: %s is not the same here and at %s; make them agree, or leave it out of one file", here, what, there)
}

// add merges another file into the document.
func (d *document) add(other *document) error {
	have, more := d.spec, other.spec
	if err := checkNetworks(have.GetNetworks(), more.GetNetworks()); err != nil {
		return err
	}
	if err := checkRoles(have.GetRoles(), more.GetRoles()); err != nil {
		return err
	}
	unlisted, err := mergeNodes(have.GetNodes(), more.GetNodes())
	if err != nil {
		return err
	}
	more.Nodes = unlisted
	more.Endpoints = slices.DeleteFunc(more.Endpoints, func(e *pb.ExternalEndpoint) bool {
		return slices.ContainsFunc(have.GetEndpoints(), func(known *pb.ExternalEndpoint) bool {
			return known.GetUrl() == e.GetUrl() && known.GetCaPem() == e.GetCaPem() &&
				slices.Equal(known.GetFrom(), e.GetFrom()) && slices.Equal(known.GetStatuses(), e.GetStatuses())
		})
	})
	proto.Merge(have, more)
	d.profiles = append(d.profiles, other.profiles...)
	return nil
}

// checkLimits holds a file's limits against those of the files before it.
func checkLimits(earlier []yamlfile.Value, root yamlfile.Value) error {
	limitsOf := func(file yamlfile.Value) *pb.Limits {
		return new(reader).limits(field{Value: file.Get("limits")}) // Their mistakes were reported before.
	}
	for _, file := range earlier {
		a, b := limitsOf(file), limitsOf(root)
		differs := map[string]bool{
			"latency":   !proto.Equal(a.GetLatency(), b.GetLatency()),
			"loss":      a.GetLoss() != b.GetLoss(),
			"clockSkew": !proto.Equal(a.GetClockSkew(), b.GetClockSkew()),
		}
		for _, key := range limitKeys {
			if here, there := root.Get("limits", key), file.Get("limits", key); here.Present() && there.Present() && differs[key] {
				return contradiction(here.Origin(), there.Origin(), "the limit of "+key)
			}
		}
	}
	return nil
}

func checkNetworks(have, more []*pb.Network) error {
	for _, b := range more {
		for _, a := range have {
			alike := a.GetCidr() == b.GetCidr() && !differ(a.GetRoles(), b.GetRoles())
			if alike && a.GetMtu() != 0 && b.GetMtu() != 0 && a.GetMtu() != b.GetMtu() {
				return contradiction(b.GetOrigin(), a.GetOrigin(), "the mtu of "+b.GetCidr())
			}
		}
	}
	return nil
}

func checkRoles(have, more []*pb.Role) error {
	for _, b := range more {
		for _, a := range have {
			both := len(a.GetOtherwise()) > 0 && len(b.GetOtherwise()) > 0
			if a.GetName() == b.GetName() && both && !slices.Equal(a.GetOtherwise(), b.GetOtherwise()) {
				return contradiction(b.GetOrigin(), a.GetOrigin(), "`otherwise` of the role "+b.GetName())
			}
		}
	}
	return nil
}

// mergeNodes completes the nodes that are listed already, and returns the others.
func mergeNodes(have, more []*pb.NodeRecord) (unlisted []*pb.NodeRecord, err error) {
	named := each.Index(have, func(n *pb.NodeRecord) string { return strings.ToLower(n.GetName()) })
	holders := map[string]*pb.NodeRecord{}
	for _, node := range have {
		for _, address := range slices.Concat(node.GetAddresses(), macsOf(node)) {
			holders[address] = node
		}
	}
	for _, node := range more {
		for _, address := range slices.Concat(node.GetAddresses(), macsOf(node)) {
			if holder := holders[address]; holder != nil && !strings.EqualFold(holder.GetName(), node.GetName()) {
				return nil, fmt.Errorf("%s: %s has the address %s, and so has %s (%s); correct one, or give them one name if they are one machine",
					node.GetOrigin(), node.GetName(), address, holder.GetName(), holder.GetOrigin())
			}
		}
		namesakes := named[strings.ToLower(node.GetName())]
		if len(namesakes) == 0 {
			unlisted = append(unlisted, node)
		} else if err := mergeNode(namesakes[0], node); err != nil {
			return nil, err
		}
	}
	return unlisted, nil
}

func mergeNode(a, b *pb.NodeRecord) error {
	if key := differingKey(a, b); key != "" {
		return contradiction(b.GetOrigin(), a.GetOrigin(), fmt.Sprintf("the %s of %s", key, b.GetName()))
	}
	if len(a.GetNics()) > 0 {
		b.Nics = nil // They are the same.
	}
	name, origin := a.GetName(), a.GetOrigin()
	proto.Merge(a, b)
	a.Name, a.Origin = name, origin
	a.Roles = each.Distinct(a.GetRoles(), each.Itself)
	a.Addresses = each.Distinct(a.GetAddresses(), each.Itself)
	a.PublicAddresses = each.Distinct(a.GetPublicAddresses(), each.Itself)
	return nil
}

func differingKey(a, b *pb.NodeRecord) string {
	const unstated = pb.NodeState_NODE_STATE_UNSPECIFIED
	switch {
	case a.GetState() != unstated && b.GetState() != unstated && a.GetState() != b.GetState():
		return "state"
	case a.GetZone() != "" && b.GetZone() != "" && a.GetZone() != b.GetZone():
		return "zone"
	case differ(a.GetAddresses(), b.GetAddresses()):
		return "address"
	case differ(a.GetPublicAddresses(), b.GetPublicAddresses()):
		return "publicAddress"
	case differ(macsOf(a), macsOf(b)):
		return "mac"
	}
	return ""
}

func macsOf(node *pb.NodeRecord) []string { return each.Map(node.GetNics(), (*pb.NicRecord).GetMac) }

// differ reports whether two lists are both given, and hold different items.
func differ(a, b []string) bool {
	return len(a) > 0 && len(b) > 0 && !slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
