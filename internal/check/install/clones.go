package install

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// sharedIdentifiers finds clones. Without a profile, nothing says that the hosts are to be one cluster.
func sharedIdentifiers(c *check.Case) (found []*finding.Finding) {
	if len(c.Policy.Spec.GetProfiles()) == 0 {
		return nil
	}
	byMachineID := sharing(c, (*pb.Host).GetMachineId)
	for _, clones := range sharing(c, (*pb.Host).GetHostname) {
		f := sharedHostname(c, clones)
		if i := slices.IndexFunc(byMachineID, func(others []*evidence.Node) bool { return slices.Equal(others, clones) }); i >= 0 {
			byMachineID = slices.Delete(byMachineID, i, i+1)
			f.Evidence = append(f.Evidence, "They share a machine-id too, as clones do.")
			f.Remedy += " " + renewMachineID
		}
		found = append(found, f)
	}
	for _, clones := range byMachineID {
		found = append(found, &finding.Finding{
			Code: finding.NameConflict, Where: among(clones), Harmless: true,
			Message:  say.Nodes(clones) + " share a machine-id",
			Evidence: []string{"systemd derives DHCP client IDs and the MACs of bonds, bridges and tunnel devices from it, so those may collide."},
			Remedy:   renewMachineID,
		})
	}
	return found
}

const renewMachineID = "On all but one, remove /etc/machine-id and /var/lib/dbus/machine-id, run `systemd-machine-id-setup`, and reboot."

// sharing returns the groups of nodes that keep copies of one value.
func sharing(c *check.Case, of func(*pb.Host) *pb.Identifier) (groups [][]*evidence.Node) {
	value := func(n *evidence.Node) string { return strings.ToLower(of(n.GetHost()).GetValue()) }
	keeper := func(n *evidence.Node) string { return of(n.GetHost()).GetKeeper() }
	for _, alike := range each.GroupBy(c.Nodes, value) {
		if alike.Key != "" && len(each.Distinct(alike.Items, keeper)) > 1 && !hasFault(c, alike.Items[0], finding.NameConflict) {
			groups = append(groups, alike.Items)
		}
	}
	return groups
}

func sharedHostname(c *check.Case, clones []*evidence.Node) *finding.Finding {
	f := &finding.Finding{
		Code: finding.NameConflict, Where: among(clones), Harmless: true,
		Message: fmt.Sprintf("%s share the hostname %s", say.Nodes(clones), clones[0].Host.GetHostname().GetValue()),
		Remedy:  "Give each its own with `hostnamectl set-hostname`, unless the install is given a name for each node.",
	}
	switch {
	case c.Policy.Uses("kubespray", "openshift", "talos"):
		f.Evidence = []string{"The installer may replace it, if it is given a name for each node."}
	case c.Policy.IsKubernetes():
		f.Evidence = []string{"Kubernetes names a node by its hostname, and admits each name once."}
		// Nodes that have all joined must have been given other names.
		f.Harmless = outsideOnly(c, clones) || !slices.ContainsFunc(clones, func(n *evidence.Node) bool { return !c.Member(n).Joined() })
	}
	return f
}
