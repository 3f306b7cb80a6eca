package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// MergeHosts unites the records that describe one machine, and changes none of its arguments.
// The first list has the last word on a machine's name, state, zone and addresses.
func MergeHosts(lists ...[]listing.Host) ([]listing.Host, error) {
	machines, err := machinesOf(lists)
	if err != nil {
		return nil, err
	}
	hosts := make([]listing.Host, len(machines))
	for i, m := range machines {
		hosts[i] = m.host(m.lists[0])
	}
	listing.DropSharedHints(hosts)
	return hosts, nil
}

// merge unites listings of equal standing.
func merge(listings []listing.Listing) (listing.Listing, error) {
	var all listing.Listing
	var lists [][]listing.Host
	for _, l := range listings {
		lists = append(lists, l.Hosts)
		all.Remarks = append(all.Remarks, l.Remarks...)
		all.VIPs = listing.AddBy(all.VIPs, l.VIPs, strings.ToLower)
		all.NodeVIPs = listing.AddBy(all.NodeVIPs, l.NodeVIPs, strings.ToLower)
		all.Networks = listing.AddBy(all.Networks, l.Networks, func(n *pb.Network) string { return fmt.Sprint(n.Name, n.Roles, n.Cidr, n.Mtu) })
		all.Endpoints = append(all.Endpoints, l.Endpoints...)
		all.ClusterRanges = listing.AddBy(all.ClusterRanges, l.ClusterRanges, func(r *pb.ClusterRange) string { return fmt.Sprint(r.Cidr, r.Kind) })
		all.APIPort = cmp.Or(all.APIPort, l.APIPort)
		all.Deployment.Add(l.Deployment)
		all.Facts = append(all.Facts, l.Facts...)
	}
	// One file may join a cluster that another only sets up.
	ofCluster := slices.DeleteFunc(slices.Clone(all.Endpoints), func(e *pb.ExternalEndpoint) bool { return !e.OfCluster })
	all.Endpoints = listing.AddBy(ofCluster, all.Endpoints, func(e *pb.ExternalEndpoint) string { return fmt.Sprint(e.Url, e.From) })

	machines, err := machinesOf(lists)
	if err != nil {
		return listing.Listing{}, err
	}
	if len(machines) > listing.MostHosts {
		return listing.Listing{}, fmt.Errorf("%s: %w", machines[listing.MostHosts].records[0].Origin, listing.ErrTooManyHosts)
	}
	for _, m := range machines {
		host := m.host(nil)
		all.Hosts = append(all.Hosts, host)
		all.Remarks = append(all.Remarks, m.disagreements(host.Name)...)
	}
	listing.DropSharedHints(all.Hosts)
	if err := listing.CheckDistinct(all.Hosts); err != nil {
		all.Remarks = append(all.Remarks, err.Error()) // A cluster's Nodes may really be so.
	}
	all.DropRepeats()
	return all, nil
}

// host returns the sum of the machine's records. What the ruling record says, if there is one, stands.
func (m *machine) host(ruling *record) listing.Host {
	named := cmp.Or(ruling, m.bestNamed())
	host := listing.Host{NodeRecord: &pb.NodeRecord{Name: named.Name, Origin: named.Origin}, Login: m.login()}
	var troubles, hints []string
	for _, r := range m.records {
		host.Roles = listing.Add(host.Roles, r.Roles...)
		host.State = max(host.State, r.State) // Joined wins, since nothing is ever bound on such a node.
		if ruling == nil || len(ruling.Addresses) == 0 || r.list == ruling.list {
			host.Addresses = listing.Add(host.Addresses, r.Addresses...)
		}
		host.PublicAddresses = listing.Add(host.PublicAddresses, r.PublicAddresses...)
		host.LoginAddress = cmp.Or(host.LoginAddress, r.LoginAddress)
		for _, nic := range r.Nics {
			addNic(host, nic)
		}
		host.Zone, host.Unproven = cmp.Or(host.Zone, r.Zone), listing.Add(host.Unproven, r.Unproven...)
		troubles, host.WithoutSSH = listing.Add(troubles, r.Trouble), host.WithoutSSH || r.WithoutSSH
		hints = append(hints, slices.Concat([]string{r.Name}, r.Aliases, r.Addresses, r.OtherAddresses)...)
	}
	for _, hint := range hints {
		host.AlsoKnownAs(hint)
	}
	if ruling != nil {
		host.State, host.Zone = cmp.Or(ruling.State, host.State), cmp.Or(ruling.Zone, host.Zone)
	}
	host.Trouble = strings.Join(troubles, "; ")
	return host
}

// login sums the records' logins. One that only repeats its record's name comes last.
func (m *machine) login() (login listing.Login) {
	var byName string
	for _, r := range m.records {
		if r.Login.Host == r.Name {
			byName = cmp.Or(byName, r.Name)
		} else {
			login.Host = cmp.Or(login.Host, r.Login.Host)
		}
		login.User, login.KeyFile = cmp.Or(login.User, r.Login.User), cmp.Or(login.KeyFile, r.Login.KeyFile)
		login.Port = cmp.Or(login.Port, r.Login.Port)
		login.Route, login.NoSudo = cmp.Or(login.Route, r.Login.Route), login.NoSudo || r.Login.NoSudo
	}
	login.Host = cmp.Or(login.Host, byName)
	return login
}

// bestNamed returns the record whose name is likeliest the host's own: no address, a joined
// node's, and one by which other records refer to it.
func (m *machine) bestNamed() *record {
	referred := map[string]bool{}
	for _, r := range m.records {
		for _, alias := range slices.Concat(r.Aliases, r.proven) {
			referred[strings.ToLower(alias)] = true
		}
	}
	rank := func(r *record) (rank int) {
		if listing.IsName(r.Name) {
			rank += 4
		}
		if r.State == pb.NodeState_NODE_STATE_JOINED {
			rank += 2
		}
		if referred[strings.ToLower(r.Name)] {
			rank++
		}
		return rank
	}
	return slices.MaxFunc(m.records, func(a, b *record) int { return rank(a) - rank(b) })
}

// addNic keeps an inspection's account of a card as it is, since what that lacks is a finding.
func addNic(host listing.Host, nic *pb.NicRecord) {
	i := slices.IndexFunc(host.Nics, func(have *pb.NicRecord) bool {
		return have.Mac == nic.Mac && (have.Name == nic.Name || nic.Mac != "" && (have.Name == "" || nic.Name == ""))
	})
	if i < 0 {
		host.Nics = append(host.Nics, proto.CloneOf(nic))
		return
	}
	have := host.Nics[i]
	switch {
	case have.Inspected == nic.Inspected:
		have.Addresses = listing.Add(have.Addresses, nic.Addresses...)
	case nic.Inspected:
		have.Addresses, have.Inspected = slices.Clone(nic.Addresses), true
	}
	have.Name, have.Boots = cmp.Or(have.Name, nic.Name), have.Boots || nic.Boots
}

// disagreements remarks on records of different lists that give the machine different states or addresses.
func (m *machine) disagreements(name string) []string {
	var said listing.Listing
	var stated, addressed *record
	named := m.bestNamed()
	for _, r := range m.records {
		if r.Login.Host != "" && strangers(r, named) {
			said.Remark(r.Origin, "%s is taken for %s (%s), whose address or MAC it has", r.Name, name, named.Origin)
		}
		if r.State != pb.NodeState_NODE_STATE_UNSPECIFIED {
			if stated = cmp.Or(stated, r); stated.State != r.State && stated.list != r.list {
				said.Remark(r.Origin, "this and %s differ on whether %s has joined; it counts as joined", stated.Origin, name)
			}
		}
		if len(r.Addresses) > 0 {
			addressed = cmp.Or(addressed, r)
			if !shareAddress(addressed, r) && addressed.list != r.list {
				said.Remark(r.Origin, "%s has the address %s here and %s at %s; it must have both", name, r.Addresses[0], addressed.Addresses[0], addressed.Origin)
			}
		}
	}
	return said.Remarks
}
