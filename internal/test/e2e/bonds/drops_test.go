package bonds

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// The guest's kernel also lays its structs out otherwise than the machine's, and numbers its reasons otherwise.
func TestKernelNamesAProgramOnASlave(t *testing.T) {
	lab.With(t, lab.Bonding, func(l *lab.Lab) {
		l.Plain(1)
		l.Bonded(2, inMode(lab.ActiveBackup)).Slaves[0].DropByProgram(lab.TCIngress, lab.FramesToPort(8472))
		l.Node(1).Firewall(lab.Output).Drop(lab.UDP(4789))
		l.StartMesh().Report("matrix", "--port", "8472/udp,4789/udp", "--network", lab.DataNetwork).WantErrors(
			lab.Finding{Code: "firewall-block", Node: "n2", Interface: "eth0", Text: "TC_INGRESS in"},
			lab.Finding{Code: "firewall-block", Node: "n1", Text: "NETFILTER_DROP in"}).
			MayWarn(unverified("n2", "eth1", ""))
	})
}
