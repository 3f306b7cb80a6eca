package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/report/render"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check that every node is there, and every path that the cluster needs works",
		Long: `check is the gate before a deployment. It takes the nodes from inventories or a spec, and the paths
from profiles or the spec's rules. It passes only if every node is there and every path is as expected.`,
		Example: `  probemeshctl check --profile kubeadm,flannel --inventory hosts.ini --mesh 192.0.2.1 --token-file operator.token

  # With nothing installed on the hosts. Kubespray's folder says what to check.
  probemeshctl check --ssh --inventory inventory/prod

  # A running cluster, with its pod network, Services and DNS.
  probemeshctl check --kube

  # New nodes against a running cluster.
  probemeshctl check --kube --profile kubeadm --ssh -i new.ini --only candidate

  # Rules of your own, with reports for the CI system.
  probemeshctl check -f probemesh.yaml --fail-on warning -o junit=probemesh.xml -o markdown=summary.md`,
		Args: command.NoArgs,
	}
	job := newJob(cmd)
	job.addGateFlags()
	job.addProbeFlags()
	job.addSampleFlags()
	job.output.addMatrixFlags()
	cmd.RunE = func(*cobra.Command, []string) error { return job.runAndShow() }
	return cmd
}

func newPlan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what check would probe and bind, and send nothing",
		Long: `plan takes check's flags, and shows the nodes, the rules and the ports that would be bound. It needs
no mesh and no token. Given a mesh or --ssh, it asks agents about their hosts and lists the exact
addresses and paths. With --kube it only reads the API. It sends no probe either way.`,
		Example: `  probemeshctl plan --profile kubeadm,flannel --inventory hosts.ini
  probemeshctl plan -f probemesh.yaml --mesh 192.0.2.1 --token-file operator.token`,
		Args: command.NoArgs,
	}
	job := newJob(cmd)
	job.addGateFlags()
	job.addProbeFlags()
	job.addSampleFlags()
	job.output.onlyTextOrJSON()
	cmd.Flags().Lookup("output").Usage = "text or json, as `FORMAT[=FILE]` (default text)"
	manifests := cmd.Flags().Bool("manifests", false, "with --kube, print the objects that a run would create instead, as YAML")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *manifests {
			return job.printManifests()
		}
		planned, err := job.plan()
		if err != nil {
			return err
		}
		planned.Facts = job.facts
		if job.access.kube.on {
			planned.Notes[slices.Index(planned.Notes, plan.HostsNotAsked)] = job.access.kube.cluster.Intent()
		}
		var json []byte
		if slices.ContainsFunc(job.output.sinks, func(s sink) bool { return s.format == jsonFormat }) {
			if json, err = planJSON(planned); err != nil {
				return err
			}
		}
		return job.output.showTextOrJSON(func(style render.Style) string { return render.Plan(planned, style) }, string(json))
	}
	return cmd
}

// planJSON refuses a plan whose rules list too many nodes: unlike the text, JSON spells each list out.
func planJSON(planned *pb.Plan) ([]byte, error) {
	listed := 0
	for _, rule := range planned.GetRules() {
		listed += len(rule.GetSources()) + len(rule.GetDestinations())
	}
	if listed > plan.MostNamesListed {
		return nil, fmt.Errorf("%w, or leave out -o json", plan.ErrTooManyNames)
	}
	return render.PlanJSON(planned)
}

func (j *job) addGateFlags() {
	flags := j.cmd.Flags()
	j.isGate = true
	flags.StringArrayVarP(&j.files.Specs, "spec", "f", nil, "spec `file` with nodes, networks, rules and waivers; repeat it to merge several; - is standard input")
	flags.StringSliceVar(&j.files.Profiles, "profile", nil, "`names` of the platforms whose ports to check; probemeshctl profiles lists them")
	j.addInventoryFlag()
	flags.StringSliceVar(&j.request.Only, "only", nil, "check only the paths to and from these `nodes`, by name, role or state")
}

func (j *job) addInventoryFlag() {
	j.cmd.Flags().StringSliceVarP(&j.files.Inventories, "inventory", "i", nil, "`files` that list the nodes: Ansible (or its folder), Kubernetes, kubeadm, OpenShift, Talos, k0sctl, RKE1, Terraform, CSV; - is standard input")
}

// readFiles puts what the spec, the profiles and the inventories say in the request.
func (j *job) readFiles() error {
	switch {
	case j.files.Empty() && !j.isGate:
		return nil
	case j.files.Empty() && len(j.request.GetPorts()) == 0:
		return errors.New("there is nothing to check; give --profile with --inventory, or a spec with -f, or --port")
	}
	j.files.Narrowed = !j.isGate || len(j.request.GetPorts()) > 0
	gathered, err := j.files.Read(j.cmd.InOrStdin())
	if err != nil {
		return err
	}
	j.deriveNeeds(gathered.Spec)
	if !j.isGate { // The other commands look only between the nodes.
		gathered.Spec.Endpoints = nil
	}
	if j.hosts, j.facts = gathered.Hosts, gathered.Facts; j.request.GetPair() == nil {
		j.request.Spec = gathered.Spec
	} else if j.access.kube.on {
		j.request.Spec = j.narrowToPair(gathered.Spec)
	}
	return nil
}

func (j *job) plan() (*pb.Plan, error) {
	if err := j.complete(); err != nil {
		return nil, err
	}
	if !j.access.given() || j.access.kube.on { // A plan makes no pods.
		return plan.Outline(j.request)
	}
	runner, err := j.runner()
	if err != nil {
		return nil, err
	}
	if !j.cmd.Flags().Changed("wait") { // A plan shows who is there now.
		j.request.Wait = nil
	}
	planned, err := runner.Plan(j.cmd.Context(), j.request)
	return planned, j.statusOf(err)
}

// failOn is the value of --fail-on.
type failOn struct{ warning *bool }

func (failOn) Type() string { return "severity" }

func (f failOn) String() string {
	if f.warning != nil && *f.warning {
		return "warning"
	}
	return "error"
}

func (f failOn) Set(value string) error {
	switch value = strings.ToLower(value); value {
	case "error", "warning":
		*f.warning = value == "warning"
		return nil
	default:
		return errors.New("want error or warning")
	}
}
