package kube

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/textfile"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	largestPatch    = 8 << 20
	jsonPatchRemark = "this JSON patch bears on the network, and is not followed; give the machine configurations that talhelper writes"
)

// What a JSON patch may change that bears on the network, and the part of it that decides the ports.
var (
	networkPath = regexp.MustCompile(`^/(machine/(network|kubelet/nodeIP)|cluster/(network|controlPlane|etcd/advertisedSubnets))`)
	portsPath   = regexp.MustCompile(`^/(machine/network/kubespan|cluster/(network(/cni|$)|controlPlane(/localAPIServerPort|$)))`)
)

func changes(patch yamlfile.Value, path *regexp.Regexp) bool {
	return slices.ContainsFunc(patch.Items(), func(op yamlfile.Value) bool { return path.MatchString(op.Get("path").Text()) })
}

// isTalconfig recognises talhelper's talconfig.yaml.
func isTalconfig(v yamlfile.Value) bool {
	return v.Get("nodes").IsList() && slices.ContainsFunc(v.Get("nodes").Items(), func(node yamlfile.Value) bool {
		return node.Get("ipAddress").Present() && (v.Get("clusterName").Present() || node.Get("controlPlane").Present())
	})
}

func (r *reader) readTalconfig(documents []yamlfile.Value) error {
	if len(documents) > 1 {
		return documents[1].Errorf("a second document begins here, and talhelper reads one; merge it into the first")
	}
	cluster := documents[0]
	nodes := cluster.Get("nodes").Items()
	if err := checkKeysOnce(slices.Concat(documents, nodes)...); err != nil {
		return err
	}
	r.installedByTalos(cluster)
	r.addAPI(cluster.Get("endpoint"), "endpoint", httpsPort)

	common := r.patches(cluster)
	ofGroup := map[bool]talosConfig{true: r.patches(cluster.Get("controlPlane")), false: r.patches(cluster.Get("worker"))}
	var leader talosConfig
	for _, node := range nodes {
		flag := node.Get("controlPlane")
		if flag.Present() && !isTrue(flag) && !isFalse(flag) {
			return flag.Errorf("controlPlane must be true or false")
		}
		leads, group := isTrue(flag), cluster.Get("worker")
		if leads {
			group = cluster.Get("controlPlane")
		}
		inherited := ofGroup[leads]
		if isTrue(node.Get("overridePatches")) {
			inherited = nil
		}
		config := slices.Concat(inherited, r.patches(node), common)
		if leads && leader == nil {
			leader = config
		}
		interfaces := talosConfig{group, node}.get("networkInterfaces").Items()
		if err := cmp.Or(r.talosCluster(config), r.talconfigNode(node, config, interfaces, leads)); err != nil {
			return err
		}
	}

	// A patch has the last word.
	if !leader.get("cluster", "network", "podSubnets").Present() {
		r.addRanges(cluster.Get("clusterPodNets"), pods, "clusterPodNets")
	}
	if !leader.get("cluster", "network", "serviceSubnets").Present() {
		r.addRanges(cluster.Get("clusterSvcNets"), services, "clusterSvcNets")
	}
	plugIn := leader.get("cluster", "network", "cni", "name")
	if !plugIn.Present() {
		plugIn = cluster.Get("cniConfig", "name")
	}
	r.talosPodNetwork(plugIn)
	return nil
}

// talconfigNode adds the machines of one entry, which has several if its ipAddress is a list.
func (r *reader) talconfigNode(node yamlfile.Value, config talosConfig, interfaces []yamlfile.Value, leads bool) error {
	written := node.Get("ipAddress")
	reaches := strings.FieldsFunc(written.Text(), func(c rune) bool { return c == ',' || c == ' ' })
	if len(reaches) == 0 {
		return node.Errorf("this node has no ipAddress; give it one")
	}
	for _, text := range reaches {
		reach, err := reachedBy(written, text)
		if err != nil {
			return err
		}
		host := r.talosHost(config, interfaces, reach, leads)
		if len(reaches) == 1 && !isTrue(node.Get("ignoreHostname")) {
			addNames(host.NodeRecord, r.hostname(node.Get("hostname")))
		}
		if err := r.addListed(host, node, reach); err != nil {
			return err
		}
	}
	return nil
}

// patches returns the documents of an entry's patches, which are text, or "@" and the name of a file.
func (r *reader) patches(entry yamlfile.Value) (config talosConfig) {
	for _, key := range []string{"inlinePatch", "configPatches"} {
		if isSet(entry.Get(key)) {
			r.unfollowed(entry.Get(key), key+" is not followed; give the machine configurations that talhelper writes")
		}
	}
	for _, patch := range entry.Get("patches").Items() {
		var documents talosConfig
		if name, isFile := strings.CutPrefix(patch.Text(), "@"); isFile {
			documents = r.patchFile(patch, name)
		} else {
			documents = r.embedded(patch)
		}
		for _, document := range documents {
			switch {
			case !document.IsList():
				config = append(config, document)
			case changes(document, portsPath):
				r.unfollowed(patch, jsonPatchRemark)
			case changes(document, networkPath):
				r.remark(patch, jsonPatchRemark)
			}
		}
	}
	return config
}

func (r *reader) patchFile(patch yamlfile.Value, path string) talosConfig {
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	documents, ok := readPatch(path)
	if !ok {
		r.unfollowed(patch, "this patch's file cannot be read as YAML, so what it sets is not followed")
	}
	return documents
}

// readPatch gives no reason, since a parser's message may quote a secret.
func readPatch(path string) (documents []yamlfile.Value, ok bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	text, err := textfile.Read(path, largestPatch)
	if err == nil {
		documents, err = yamlfile.Parse(path, text)
	}
	return documents, err == nil
}
