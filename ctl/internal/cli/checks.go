package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/report/render"
)

func newNodes() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the members, with their interfaces and bonds",
		Long:  "nodes lists the members of the mesh. It sends no probe, and judges membership alone.",
		Example: `  probemeshctl nodes --mesh 192.0.2.1 --token-file operator.token

  # Wait until the machines that are being provisioned have all joined.
  probemeshctl nodes --expect-nodes cp1,cp2,w1 --wait 10m`,
		Args: command.NoArgs,
	}
	job := newJob(cmd)
	job.addInventoryFlag()
	job.request.MembersOnly = true
	cmd.RunE = func(*cobra.Command, []string) error { return job.runAndShow() }
	return cmd
}

func newMatrix() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "matrix",
		Short: "Check all pairs of nodes, in both directions",
		Long: `matrix checks every path between every two nodes, and names the cause of each failure.

A port need not be in use yet. A candidate node stands in for the service for a moment, and a
joined node witnesses that the probe was admitted. A real service is handed no data.`,
		Example: `  probemeshctl matrix --mesh 192.0.2.1 --token-file operator.token --port 6443,10250,8472/udp,icmp

  # With nothing installed on the hosts.
  probemeshctl matrix --ssh 192.0.2.1,admin@192.0.2.2:2222 --port 6443

  # Only the cluster's network, with each bond slave against each peer.
  probemeshctl matrix --port 2379-2380/tcp --network 192.0.2.0/24 --slaves

  # Keep the evidence, for probemeshctl explain or for a ticket.
  probemeshctl matrix --port 6443 -o json > report.json`,
		Args: command.NoArgs,
	}
	job := newJob(cmd)
	job.addInventoryFlag()
	job.addProbeFlags()
	job.addSampleFlags()
	job.output.addMatrixFlags()
	cmd.RunE = func(*cobra.Command, []string) error { return job.runAndShow() }
	return cmd
}

func newProbe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probe SRC[:INTERFACE] DST",
		Short: "Check one pair, both ways, step by step",
		Long: `probe follows the packets between two nodes through routes, firewalls, slaves and the network,
for each source address and in both directions. SRC may be narrowed to an interface or a slave.`,
		Example: `  probemeshctl probe w1 cp1 --port 6443 --mesh 192.0.2.1 --token-file operator.token

  # One slave of w1's bond, keeping the probes' packets for the network team.
  probemeshctl probe w1:eth1 cp1 --port 6443 --pcap w1-eth1.pcapng`,
		Args: arguments(2, 2),
	}
	job := newJob(cmd)
	job.addInventoryFlag()
	job.addProbeFlags()
	pcap := cmd.Flags().String("pcap", "", "save the captured probe packets, and no others, to this `file` (pcapng)")
	cmd.RunE = func(*cobra.Command, []string) error {
		args := job.args
		source, device, narrowed := strings.Cut(args[0], ":")
		if narrowed && device == "" || strings.Contains(args[1], ":") {
			return errors.New("SRC is NODE or NODE:INTERFACE, and DST is NODE, by the names that `probemeshctl nodes` lists")
		}
		job.request.Pair = &pb.Pair{Source: source, SourceInterface: device, Destination: args[1]}
		job.request.Capture = *pcap != ""
		report, err := job.run()
		if err != nil {
			return err
		}
		saved := savePackets(*pcap, report)
		shown := job.output.show(report) // The run is not lost if the file cannot be written.
		if saved != nil {
			return saved
		}
		return shown
	}
	return cmd
}

// savePackets moves the report's packets to a file.
func savePackets(path string, report *pb.Report) error {
	if path == "" {
		return nil
	}
	file, err := render.Pcap(report.GetPackets())
	if err == nil {
		err = os.WriteFile(path, file, 0o644)
	}
	if err != nil {
		return fmt.Errorf("--pcap: %w; name a file that you can write", err)
	}
	report.Packets = nil
	return nil
}
