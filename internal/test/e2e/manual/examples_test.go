package manual

import (
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestExamplesRun(t *testing.T) {
	pages := readPages(t)
	for name, scene := range scenes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := reader{site: newSite(t), pending: maps.Clone(scene.before), anyVerdict: name == generatedCommands}
			scene.build(r.site)
			for _, b := range pages[name].blocks {
				r.take(b)
			}
			for text := range r.pending {
				t.Errorf("no command has %q", text)
			}
			if r.ran == 0 {
				t.Error("the page has no command")
			}
		})
	}
}

// reader does what a page says, at the operator's workstation.
type reader struct {
	*site
	pending    map[string]func(*site)
	anyVerdict bool // The examples of --help are of no particular network, and may find a fault.
	ran        int
	printed    string // by the last command
}

func (r *reader) take(b block) {
	switch {
	case b.instruction == "file":
		r.WriteFile(b.argument, b.text)
	case b.instruction == "output":
		if err := excerptOf(r.printed, b.text); err != nil {
			r.t.Errorf("%s: %v", b.section, err)
		}
	case b.instruction == "pipeline":
		r.runPipeline(b.text)
	case b.runsInLab():
		statuses := strings.Split(b.argument, ",")
		for i, command := range commands(b.text) {
			status, _ := strconv.Atoi(statuses[min(i, len(statuses)-1)]) // None is 0.
			r.run(command, status)
		}
	}
}

var daemonCommand = regexp.MustCompile(`^(probemesh-agent|probemesh-server) --`)

func (r *reader) run(command string, status int) {
	r.t.Helper()
	for text, prepare := range r.pending {
		if strings.Contains(command, text) {
			prepare(r.site)
			delete(r.pending, text)
		}
	}
	r.ran++
	switch daemon := daemonCommand.FindStringSubmatch(command); {
	case strings.HasPrefix(command, "export "):
		r.exports = append(r.exports, command)
	case daemon == nil:
		var result lab.Result
		r.Await(command, func() bool { // On a busy machine, gossip takes longer to give a node up than forget waits.
			result = r.shell(r.Operator, command).Wait()
			return !strings.Contains(result.Stderr, "alive in the gossip")
		})
		r.printed = result.Stdout
		if foundFault := r.anyVerdict && result.Status == 1; result.Status != status && !foundFault {
			r.t.Errorf("want status %d of %s", status, result)
		}
	case daemon[1] == "probemesh-agent":
		for _, host := range r.hosts {
			r.restart(host, command)
		}
	default:
		r.restart(r.Operator, command)
		if strings.Contains(command, "--spec") {
			r.awaitMetric("probemesh_check_result{")
		}
	}
}

// restart runs a daemon in place of the one that the host has.
func (r *reader) restart(host *lab.Host, command string) {
	r.t.Helper()
	if old := r.daemons[host.Name]; old != nil {
		old.Stop()
	}
	r.daemons[host.Name] = r.shell(host, "exec "+command)
	r.daemons[host.Name].AwaitLog("msg=started")
}

func (r *reader) runPipeline(text string) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		r.t.Fatal(err)
	}
	scripts := scriptsIn(&document)
	if len(scripts) == 0 {
		r.t.Errorf("there is no script in:\n%s", text)
	}
	for _, script := range scripts {
		r.run(script, 0)
	}
}

// scriptsIn returns what GitHub's "run" and GitLab's "script" hold.
func scriptsIn(node *yaml.Node) (scripts []string) {
	for i, child := range node.Content {
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; isKey && (child.Value == "run" || child.Value == "script") {
			scripts = append(scripts, node.Content[i+1].Value)
		}
		scripts = append(scripts, scriptsIn(child)...)
	}
	return scripts
}
