package run

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/spec/roster"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

const (
	// outsiderWait is short because most records without a member have no agent either.
	outsiderWait = 2 * time.Second
	// outsidersAtOnce and outsidersWait bound the search in a large inventory.
	outsidersAtOnce = 64
	outsidersWait   = 10 * time.Second
)

// mayDialRecords is false for a pair: its run has not met the members that most records describe.
func (r *run) mayDialRecords() bool {
	return len(r.scope.Spec.GetNodes()) > 0 && r.report.GetRequest().GetPair() == nil
}

// findOutsiders dials the records that match no member, and reports whether that found an agent
// that was not known. A node that stays missing keeps what was tried.
func (r *run) findOutsiders(ctx context.Context) (found bool) {
	if !r.mayDialRecords() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, min(outsidersWait, r.timeout))
	defer cancel()
	missing := each.Where(r.report.GetNodes(), func(n *pb.Node) bool {
		return n.GetPresence() == pb.Presence_PRESENCE_MISSING && len(n.GetRecords()) > 0
	})
	views, turns := make([][]view, len(missing)), make(chan struct{}, outsidersAtOnce)
	inParallel(len(missing), func(i int) {
		turns <- struct{}{}
		defer func() { <-turns }()
		if ctx.Err() == nil {
			views[i], missing[i].Contacts = r.dialRecord(ctx, missing[i].GetRecords()[0])
		}
	})
	for _, seen := range slices.Concat(views...) {
		if seen != nil && !slices.ContainsFunc(r.outsiders, func(known view) bool { return known.owner() == seen.owner() }) {
			r.outsiders, found = append(r.outsiders, seen), true
		}
	}
	return found
}

// dialRecord returns the views of a record's agent, with nil for each address that did not lead to it.
func (r *run) dialRecord(ctx context.Context, position uint32) ([]view, []*pb.Contact) {
	ctx, cancel := context.WithTimeout(ctx, outsiderWait)
	defer cancel()
	addresses := controlAddresses(r.scope.Spec.GetNodes()[position], r.controlPorts())
	views, tried := make([]view, len(addresses)), make([]*pb.Contact, len(addresses))
	inParallel(len(addresses), func(i int) {
		answer := r.describe(ctx, way{address: addresses[i]}, nil)
		if answer.err == nil {
			defer answer.conn.Close()
			if !r.isDescribedBy(position, answer.host) {
				answer.err = fmt.Errorf("the agent there is %s", answer.host.GetName())
			} else if views[i], answer.err = answer.view(ctx); answer.err == nil {
				cancel()
			}
		}
		tried[i] = answer.proto()
	})
	return views, tried
}

// isDescribedBy holds a host to a record as if it had joined. Where it answered counts for nothing:
// a name may resolve wrongly, and an address may be forwarded.
func (r *run) isDescribedBy(position uint32, host *pb.Host) bool {
	nodes := []*pb.Node{{Name: host.GetName(), Host: host}}
	for _, node := range r.report.GetNodes() {
		if node.GetHost().GetInstance() == host.GetInstance() {
			return false
		}
		if node.GetPresence() != pb.Presence_PRESENCE_MISSING {
			nodes = append(nodes, &pb.Node{Name: node.GetName(), Host: node.GetHost(), Contacts: node.GetContacts()})
		}
	}
	roster.Match(r.scope.Spec.GetNodes(), nodes)
	return slices.Contains(nodes[0].GetRecords(), position)
}

// controlPorts returns those that the mesh's agents use.
func (r *run) controlPorts() []uint32 {
	reached := each.Where(r.report.GetNodes(), func(n *pb.Node) bool { return n.GetHost().GetControlPort() != 0 })
	if len(reached) == 0 {
		return []uint32{rpc.AgentPort}
	}
	ports := each.Distinct(reached, func(n *pb.Node) uint32 { return n.GetHost().GetControlPort() })
	return ports[:min(len(ports), 2)]
}

// controlAddresses returns where a record's agent may listen.
func controlAddresses(record *pb.NodeRecord, ports []uint32) (addresses []string) {
	hosts := slices.Concat(record.GetAddresses(), record.GetOtherAddresses())
	for _, nic := range record.GetNics() {
		hosts = append(hosts, nic.GetAddresses()...)
	}
	hosts = slices.Concat(hosts, []string{record.GetName()}, record.GetAliases())
	for _, host := range each.Distinct(hosts, each.Itself) {
		if addr, err := netip.ParseAddr(host); host == "" || err == nil && !addr.IsGlobalUnicast() {
			continue
		}
		for _, port := range ports {
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(int(port))))
		}
	}
	return addresses
}
