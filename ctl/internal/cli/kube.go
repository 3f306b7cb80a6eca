package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/ctl/internal/launch/kube"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/run"
)

// PluginName is the name under which kubectl finds this program, as `kubectl probemesh`.
const PluginName = "kubectl-probemesh"

// kubeAccess is --kube, with the flags that go with it.
type kubeAccess struct {
	on      bool
	options kube.Options

	cluster *kube.Cluster // nil until it is read
	// derived means that nothing says what to check, so that the cluster's own needs are.
	derived bool
}

func (k *kubeAccess) addFlags(flags *pflag.FlagSet) {
	o := &k.options
	flags.BoolVar(&k.on, "kube", false, "run agents for this run only, in pods, through the Kubernetes API; this checks the pod network too")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "`file` that leads to the cluster (default: as for kubectl)")
	flags.StringVar(&o.Context, "context", "", "the kubeconfig's context with this `name`, instead of its current one")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "`name` of the namespace for the run's pods (default: the context's)")
	flags.StringVar(&o.Image, "image", kube.DefaultImage, "`image` for those pods; it needs sh, sleep, head, gzip and chmod")
	command.Alternatives(flags, "mesh", "server", "kube")
}

// readCluster asks the API for the nodes, if the command is to go through it.
func (j *job) readCluster() error {
	a, flags := &j.access, j.cmd.Flags()
	elsewhere := len(a.mesh) > 0 || a.server != ""
	if j.cmd.Root().Name() == PluginName && !flags.Changed("kube") && !elsewhere {
		a.kube.on = true
	}
	if !a.kube.on {
		for _, name := range []string{"kubeconfig", "context", "namespace", "image"} {
			if flags.Changed(name) && os.Getenv(command.Variable(name)) == "" {
				return fmt.Errorf("--%s goes with --kube; add that, or leave it out", name)
			}
		}
		return nil
	}
	if elsewhere {
		return errors.New("--kube starts agents of its own, so it cannot go with --mesh or --server; leave one out")
	}
	a.kube.options.AgentDir = a.ssh.options.AgentDir
	client, err := kube.NewClient(a.kube.options)
	if err != nil {
		return err
	}
	if a.kube.cluster, err = client.Read(j.cmd.Context()); err != nil {
		return j.statusOf(err)
	}
	j.files.Cluster, j.request.Cluster = &a.kube.cluster.Listing, a.kube.cluster.Facts()
	return nil
}

// deriveNeeds fills a spec that has no rule.
func (j *job) deriveNeeds(s *pb.Spec) {
	k := &j.access.kube
	if k.derived = k.on && !j.request.GetMembersOnly() && len(s.GetRules())+len(j.request.GetPorts()) == 0; k.derived {
		k.cluster.Needs(s, j.access.ssh.on)
	}
}

// narrowToPair keeps the addresses by which the cluster knows a pair's two nodes. The rest would count as missing.
func (j *job) narrowToPair(s *pb.Spec) *pb.Spec {
	s.Nodes = each.Where(s.GetNodes(), func(record *pb.NodeRecord) bool {
		return slices.ContainsFunc(j.work().Nodes, func(end string) bool { return strings.EqualFold(end, record.GetName()) })
	})
	return s
}

func (j *job) work() kube.Work {
	work := kube.Work{HostsOnly: j.request.GetMembersOnly(), Wait: j.wait, Timeout: j.timeout}
	if pair := j.request.GetPair(); pair != nil {
		work.Nodes = []string{pair.GetSource(), pair.GetDestination()}
	}
	return work
}

// clusterRunner is a coordinator with guests in pods, which are gone when Run returns.
type clusterRunner struct {
	runner      // with the guests of --ssh, if there are any
	coordinator *run.Coordinator
	launch      *kube.Launch
	derived     bool
	warn        func(string)
}

func (j *job) clusterRunner() (runner, error) {
	a, work := &j.access, j.work()
	coordinator := new(run.Coordinator)
	r := clusterRunner{runner: coordinator, coordinator: coordinator, launch: a.kube.cluster.NewLaunch(work), derived: a.kube.derived}
	strangers := each.Where(work.Nodes, func(name string) bool { return !a.kube.cluster.Has(name) })
	if !a.ssh.on {
		if len(strangers) > 0 {
			return nil, fmt.Errorf("the cluster has no Linux Node %q; `kubectl get nodes` lists their names", strangers[0])
		}
		return r, nil
	}
	candidates := each.Where(j.hosts, func(h listing.Host) bool {
		return !slices.ContainsFunc(append([]string{h.GetName()}, h.GetAliases()...), a.kube.cluster.Has)
	})
	if len(a.ssh.entries)+len(candidates) == 0 {
		a.ssh.entries = strangers
	}
	var err error
	r.runner, err = a.ssh.visitor(coordinator, candidates, nil)
	return r, err
}

func (r clusterRunner) Run(ctx context.Context, request *pb.Request, progress func(*pb.Progress)) (*pb.Report, error) {
	// A second Ctrl-C would end the program before it has cleaned up.
	held := make(chan os.Signal, 1)
	signal.Notify(held, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(held)
	defer func() {
		if err := r.launch.Remove(); err != nil {
			r.warn(command.Message(err))
		}
	}()

	began := time.Now()
	if err := r.launch.Start(ctx, progress); err != nil {
		return nil, err
	}
	r.coordinator.Guests = append(r.launch.Guests(), r.coordinator.Guests...)
	if r.derived {
		request.Spec.Rules = append(request.Spec.Rules, r.launch.TunnelRules()...)
	}
	report, err := r.runner.Run(ctx, request, progress)
	if err != nil {
		return nil, err
	}
	report.Started, report.Duration = timestamppb.New(began), durationpb.New(time.Since(began))
	return report, nil
}

// printManifests prints what a run with the same flags would create.
func (j *job) printManifests() error {
	if err := j.complete(); err != nil {
		return err
	}
	if !j.access.kube.on {
		return errors.New("--manifests goes with --kube; add that, or leave it out")
	}
	text, err := j.access.kube.cluster.Manifests(j.work())
	if err == nil {
		_, err = fmt.Fprint(j.cmd.OutOrStdout(), text)
	}
	return err
}
