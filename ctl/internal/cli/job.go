package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/ctl/internal/launch/ssh"
	"github.com/probemesh/probemesh/ctl/internal/specmerge"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/internal/run/pace"
)

// usualWait is how long expected nodes get to join, unless --wait says otherwise.
const usualWait = 30 * time.Second

// job is a command that orders a run and shows its report.
type job struct {
	cmd     *cobra.Command
	request *pb.Request
	access  access
	output  *output
	args    []string // its own, without the lists that follow --ssh
	files   specmerge.Files
	hosts   []listing.Host // those that the files list
	facts   []*pb.Fact
	isGate  bool

	expected                    []string
	sampleSeed                  uint32
	wait, timeout, probeTimeout time.Duration
}

func newJob(cmd *cobra.Command) *job {
	j := &job{cmd: cmd, request: new(pb.Request)}
	flags := cmd.Flags()
	flags.SortFlags = false
	j.access.addFlags(flags)
	j.access.ssh.addFlags(flags)
	j.access.kube.addFlags(flags)
	j.access.ssh.acceptLists(cmd, &j.args)
	flags.StringSliceVar(&j.expected, "expect-nodes", nil, "fail unless this many nodes, or these, are there (`COUNT|NAME,...`)")
	flags.DurationVar(&j.wait, "wait", 0, fmt.Sprintf("how long to wait for the mesh and the expected nodes (default %s if any are)", usualWait))
	flags.DurationVar(&j.timeout, "timeout", run.DefaultTimeout, "bound on the run after that; what is unfinished is unchecked")
	j.output = newOutput(cmd)
	return j
}

func (j *job) addProbeFlags() {
	flags, r := j.cmd.Flags(), j.request
	flags.StringSliceVarP(&r.Ports, "port", "p", nil, "`ports` to check: N, N/tcp, N/udp, N-M/tcp, N/tls, N/http, N/vxlan, N/geneve, ipip, esp, vrrp or icmp (default: the control port)")
	flags.StringSliceVar(&r.Networks, "network", nil, "keep to the addresses in this `CIDR`, of which every node must have one")
	flags.StringSliceVar(&r.Interfaces, "interface", nil, "keep to the addresses on the interface with this `name`, whatever its kind")
	flags.BoolVar(&r.AllAddresses, "all-addresses", false, "pair every address with every other, whatever the subnets and routes say")
	flags.BoolVar(&r.ProbeForeign, "probe-foreign", false, "send from unused pod addresses too, which may trip port security")
	flags.BoolVar(&r.ProbeStandby, "probe-standby", false, "send on standby slaves too, with a new MAC, which may trip port security")
	flags.BoolVar(&r.Thorough, "thorough", false, "send eight times the flows, to find rarer loss")
	flags.BoolVar(&r.Throughput, "throughput", false, "measure the rate of each interface and bond slave too, which fills each link for a second or so")
	flags.BoolVar(&r.NoStandIn, "no-stand-in", false, "leave the free ports of candidates closed, with no test listener")
	flags.BoolVar(&r.WholeRanges, "whole-ranges", false, "probe every port of a range, instead of a sample")
	flags.Var(failOn{&r.FailOnWarning}, "fail-on", "least `severity` of a finding that fails the run: error or warning")
	flags.Uint32Var(&r.Rate, "rate", 0, fmt.Sprintf("send at most this `number` of probes a second from each node (default %d)", run.DefaultRate))
	flags.Uint32Var(&r.ArpRate, "arp-rate", 0, fmt.Sprintf("let each host send this `number` of ARP and neighbour discovery frames a second on a port (default %d)", pace.DefaultARPRate))
	flags.DurationVar(&j.probeTimeout, "probe-timeout", run.DefaultProbeTimeout, "longest wait for one probe's answer")
}

func (j *job) addSampleFlags() {
	flags := j.cmd.Flags()
	flags.Uint32Var(&j.request.Sample, "sample", 0, "check each node against this `number` of peers or more, instead of all")
	flags.Uint32Var(&j.sampleSeed, "sample-seed", 0, "the `number` of the sample, to repeat one or to take them in turn (default: a new one)")
}

// tidyLists drops empty items. An unset variable in a script must not quietly turn into a weaker check.
func (j *job) tidyLists() (err error) {
	j.cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		empty := flag.Value.String() == ""
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			items := slices.DeleteFunc(each.Map(list.GetSlice(), strings.TrimSpace), func(item string) bool { return item == "" })
			// Each --spec is a whole file, so none may be empty.
			empty = len(items) == 0 || flag.Name == "spec" && len(items) < len(list.GetSlice())
			err = cmp.Or(err, list.Replace(items))
		}
		if flag.Changed && empty && slices.Contains(narrowingFlags, flag.Name) {
			err = cmp.Or(err, fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name))
		}
	})
	return err
}

var narrowingFlags = []string{"port", "network", "interface", "expect-nodes", "spec", "profile", "inventory", "only", "kubeconfig", "context", "namespace"}

// complete puts the flags that need reading into the request.
func (j *job) complete() error {
	r := j.request
	if err := j.tidyLists(); err != nil {
		return err
	}
	if j.cmd.Flags().Changed("sample") && r.GetSample() == 0 {
		return errors.New("--sample 0: want a number of peers, such as 8; leave it out to check all pairs")
	}
	if j.cmd.Flags().Changed("sample-seed") {
		r.SampleSeed = &j.sampleSeed
	}
	if err := j.readCluster(); err != nil {
		return err
	}
	if err := j.readFiles(); err != nil {
		return err
	}
	for _, item := range j.expected {
		switch count, err := strconv.ParseInt(item, 10, 32); {
		case errors.Is(err, strconv.ErrSyntax):
			r.ExpectedNodes = append(r.ExpectedNodes, item)
		case err != nil || count < 1:
			return fmt.Errorf("--expect-nodes %s: want a number of nodes from 1 up, or their names", item)
		default:
			r.ExpectedCount = max(r.GetExpectedCount(), uint32(count))
		}
	}
	// Agents take a while to join. A host that SSH cannot reach is reported at once.
	if len(j.expected)+len(r.GetSpec().GetNodes()) > 0 && !j.access.ssh.on && !j.access.kube.on && !j.cmd.Flags().Changed("wait") {
		j.wait = usualWait
	}
	r.Wait, r.Timeout = durationpb.New(j.wait), durationpb.New(j.timeout)
	if !r.GetMembersOnly() {
		r.ProbeTimeout = durationpb.New(j.probeTimeout)
	}
	_, err := run.Check(r)
	return err
}

// runner adds the guests to the coordinator, if there are any.
func (j *job) runner() (runner, error) {
	a := &j.access
	switch {
	case a.kube.on:
		return j.clusterRunner()
	case !a.ssh.on:
		return a.runner()
	case a.server != "":
		return nil, errors.New("--ssh logs in from here, so it cannot go with --server (or PROBEMESH_SERVER); give --mesh with the address of any agent instead")
	case len(a.ssh.entries)+len(j.hosts) == 0 && slices.Contains(j.request.GetSpec().GetProfiles(), "talos-base"):
		return nil, errors.New("--ssh has no hosts, and Talos has no SSH; " + ssh.ReachingTalos)
	case len(a.mesh) == 0:
		return a.ssh.visitor(new(run.Coordinator), j.hosts, j.request.GetPair())
	}
	embedded, err := a.embedded()
	if err != nil {
		return nil, err
	}
	return a.ssh.visitor(embedded, j.hosts, j.request.GetPair())
}

func (j *job) run() (*pb.Report, error) {
	if err := j.complete(); err != nil {
		return nil, err
	}
	runner, err := j.runner()
	if err != nil {
		return nil, err
	}
	meter := newMeter(j.cmd.ErrOrStderr())
	warn := func(text string) {
		meter.clear()
		j.cmd.PrintErrf("%s: warning: %s\n", j.cmd.Root().Name(), words.Clean(text))
	}
	switch r := runner.(type) {
	case server:
		r.warn = warn
		runner = r
	case clusterRunner:
		r.warn = warn
		runner = r
	}
	report, err := runner.Run(j.cmd.Context(), j.request, meter.show)
	meter.clear()
	return report, j.statusOf(err)
}

// statusOf makes inconclusive whatever went wrong with a request that was sound.
func (j *job) statusOf(err error) error {
	if j.cmd.Context().Err() != nil {
		err = errors.New("interrupted; nothing was concluded")
	}
	if _, badRequest := errors.AsType[run.RequestError](err); err != nil && !badRequest {
		return &command.ExitError{Status: command.StatusInconclusive, Err: err}
	}
	return err
}

func (j *job) runAndShow() error {
	report, err := j.run()
	if err != nil {
		return err
	}
	return j.output.show(report)
}
