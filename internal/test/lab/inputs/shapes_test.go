package inputs

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"sigs.k8s.io/yaml"
)

func address(node int) string {
	return fmt.Sprintf("10.%d.%d.%d", node/62500, node/250%250, node%250+1)
}

func specNodes(w io.Writer, nodes int) {
	fmt.Fprint(w, "version: 1\nnodes:\n")
	for i := range nodes {
		fmt.Fprintf(w, "- n%d\n", i)
	}
	fmt.Fprint(w, "rules:\n")
}

func ruleToEachNode(w io.Writer, nodes int) {
	specNodes(w, nodes)
	for i := range nodes {
		fmt.Fprintf(w, "- {from: all, to: n%d, ports: 80}\n", i)
	}
}

func openAndBlockedPairs(w io.Writer, nodes int) {
	specNodes(w, nodes)
	for i := range nodes {
		fmt.Fprintf(w, "- {from: n%d, to: n%d, ports: 80, expect: %s}\n", i, (i+1)%nodes, []string{"open", "blocked"}[i%2])
	}
}

func ansibleYAML(variables int) func(io.Writer, int) {
	return func(w io.Writer, nodes int) {
		fmt.Fprint(w, "workers:\n  hosts:\n")
		for i := range nodes {
			fmt.Fprintf(w, "    n%d:\n      ansible_host: %s\n", i, address(i))
			for j := range variables {
				fmt.Fprintf(w, "      setting_%03d: value_%05d\n", j, i)
			}
		}
	}
}

// ansibleJSON is what `ansible-inventory --list` prints.
func ansibleJSON(variables int) func(io.Writer, int) {
	return func(w io.Writer, nodes int) {
		names := make([]string, nodes)
		fmt.Fprint(w, `{"_meta": {"hostvars": {`)
		for i := range nodes {
			if names[i] = fmt.Sprintf(`"n%d"`, i); i > 0 {
				fmt.Fprint(w, ",")
			}
			fmt.Fprintf(w, "\n    %s: {\n      \"ansible_host\": %q", names[i], address(i))
			for j := range variables {
				fmt.Fprintf(w, ",\n      \"setting_%03d\": \"value_%05d\"", j, i)
			}
			fmt.Fprint(w, "}")
		}
		fmt.Fprintf(w, "}},\n\"workers\": {\"hosts\": [%s]}}\n", strings.Join(names, ", "))
	}
}

// besideAHost is an Ansible inventory of one host, with a variable of very many items.
func besideAHost(first, item string, items int, last string) func(io.Writer, int) {
	return func(w io.Writer, _ int) {
		fmt.Fprint(w, "workers:\n  hosts: n0\n  vars:\n    large: ", first)
		for range items {
			fmt.Fprint(w, item)
		}
		fmt.Fprintln(w, last)
	}
}

// ansibleINI has a group for each ten hosts, and a template that each host evaluates.
func ansibleINI(w io.Writer, nodes int) {
	fmt.Fprint(w, "[all:vars]\napi_endpoint={{ groups['all'][0] }}\n[masters]\nn0\n")
	for i := range nodes {
		fmt.Fprintf(w, "[rack%d]\nn%d ansible_host=%s ansible_user=ops ansible_ssh_common_args='-J jump%[2]d'\n", i/10, i, address(i))
	}
}

func ansibleRange(variables int) func(io.Writer, int) {
	return func(w io.Writer, nodes int) {
		fmt.Fprintf(w, "[workers]\nn[1:%d]", nodes)
		for j := range variables {
			fmt.Fprintf(w, " setting_%d=1", j)
		}
	}
}

func terraform(w io.Writer, nodes int) {
	machines := map[string]map[string]string{}
	for i := range nodes {
		machines[fmt.Sprint("n", i)] = map[string]string{"private_ip": address(i), "id": fmt.Sprint("i-", i)}
	}
	value, _ := json.Marshal(machines) // Strings always encode.
	fmt.Fprintf(w, `{"workers": {"sensitive": false, "type": "map", "value": %s}}`, value)
}

func table(w io.Writer, nodes int) {
	fmt.Fprint(w, "name,ip,role,rack\n")
	for i := range nodes {
		fmt.Fprintf(w, "n%d,%s,worker,r%d\n", i, address(i), i/40)
	}
}

func hostList(w io.Writer, nodes int) {
	for i := range nodes {
		fmt.Fprintf(w, "%s n%d\n", address(i), i)
	}
}

// kubeletNode is as large as a kubelet makes a Node, which lists up to 50 images.
func kubeletNode() map[string]any {
	texts := func(count int, format string) map[string]string {
		fields := map[string]string{}
		for i := range count {
			fields[fmt.Sprintf(format, i)] = "a-value-of-usual-length"
		}
		return fields
	}
	var images, conditions []any
	for i := range 50 {
		image := fmt.Sprint("registry.example.com/team/image-", i)
		images = append(images, map[string]any{"names": []string{image + "@sha256:" + strings.Repeat("0a", 32), image + ":v1.2.3"}, "sizeBytes": 123456789})
	}
	for _, kind := range []string{"NetworkUnavailable", "MemoryPressure", "DiskPressure", "PIDPressure", "Ready"} {
		const at = "2026-01-01T00:00:00Z"
		conditions = append(conditions, map[string]string{
			"type": kind, "status": "True", "reason": "KubeletReady", "message": "kubelet is posting ready status", "lastHeartbeatTime": at, "lastTransitionTime": at,
		})
	}
	return map[string]any{
		"apiVersion": "v1", "kind": "Node", "spec": texts(4, "setting%d"),
		"metadata": map[string]any{"name": "NAME", "labels": texts(15, "example.com/label-%d"), "annotations": texts(8, "example.com/annotation-%d")},
		"status": map[string]any{
			"addresses": []map[string]string{{"type": "InternalIP", "address": "ADDRESS"}, {"type": "Hostname", "address": "NAME"}},
			"capacity":  texts(7, "resource%d"), "allocatable": texts(7, "resource%d"), "nodeInfo": texts(10, "fact%d"),
			"conditions": conditions, "images": images,
		},
	}
}

func writeNodes(w io.Writer, nodes int, template []byte, between string) {
	for i := range nodes {
		if i > 0 {
			fmt.Fprint(w, between)
		}
		fmt.Fprint(w, strings.NewReplacer("NAME", fmt.Sprint("n", i), "ADDRESS", address(i)).Replace(string(template)))
	}
}

func kubectlYAML(w io.Writer, nodes int) {
	item, _ := yaml.Marshal([]any{kubeletNode()}) // Strings and numbers always encode.
	fmt.Fprint(w, "apiVersion: v1\nitems:\n")
	writeNodes(w, nodes, item, "")
	fmt.Fprint(w, "kind: List\n")
}

func kubectlJSON(w io.Writer, nodes int) {
	const indent = "    "
	item, _ := json.MarshalIndent(kubeletNode(), indent+indent, indent) // Strings and numbers always encode.
	fmt.Fprint(w, `{"apiVersion": "v1", "kind": "List", "items": [`)
	writeNodes(w, nodes, item, ",\n")
	fmt.Fprint(w, "]}\n")
}
