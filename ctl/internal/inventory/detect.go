package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/ansible"
	"github.com/probemesh/probemesh/ctl/internal/inventory/hostlist"
	"github.com/probemesh/probemesh/ctl/internal/inventory/kube"
	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/ctl/internal/inventory/terraform"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const (
	pipeFromAnsible = "pipe `ansible-inventory -i PATH --list` into --inventory -"
	unknownFormat   = "this is no inventory that probemesh knows; give an Ansible inventory, Kubernetes or OpenShift objects, " +
		"a file of Talos, k0sctl or RKE1, `terraform output -json`, CSV with a header such as name,ip,role, or one host on each line"
)

var (
	yamlStart     = regexp.MustCompile(`^(---|%YAML|- |\{|\[\s*($|[{"\]])|("[^"]*"|'[^']*'|[^\s,;=]+)\s*:(\s|$))`)
	terraformText = regexp.MustCompile(`(?m)^\w+ += +(\[|\{|to(list|map|set)\(|<sensitive>|"[^"]*"$)`)
	specKeys      = []string{"profiles", "nodes", "rules", "networks", "endpoints", "waivers", "limits", "vips", "exclude"}
)

// read picks the reader by what the text looks like.
func (s source) read() (listing.Listing, error) {
	first := firstLine(s.text)
	table, isTable := hostlist.FindTable(s.text)
	switch {
	case bytes.HasPrefix(s.text, []byte("#!")), bytes.HasPrefix(s.text, []byte("\x7fELF")):
		return s.refuse("it is a program, and probemesh runs no inventory script; " + pipeFromAnsible)
	case trust.IsTokenFile(s.text[:min(len(s.text), longestLine)]):
		return s.refuse("it is a token file; give it to --token-file")
	case ansible.IsVault(s.text):
		return s.refuse("ansible-vault encrypted it; pipe `ansible-vault view FILE` into --inventory -")
	case bytes.IndexByte(s.text, 0) >= 0:
		return s.refuse("it is not text; save it as UTF-8, and a spreadsheet as CSV")
	case first == "" && !isTable:
		return s.refuse("it is empty but for any comments; list the hosts in it, or check the command that wrote it")
	case yamlStart.MatchString(first) && (!isTable || !isTitle(first, table)):
		return s.readYAML()
	}
	if err := s.checkLines(); err != nil {
		return listing.Listing{}, err
	}
	switch {
	case !yamlStart.MatchString(first) && kube.IsTable(s.text):
		return s.withHosts(kube.ReadTable(s.name, s.text))
	case terraformText.Match(s.text[:min(len(s.text), 4<<10)]) && !yamlStart.MatchString(first) && !ansible.HasSections(s.text):
		return s.refuse("it looks like Terraform's own syntax; pipe `terraform output -json` into --inventory -")
	case ansible.HasSections(s.text), !isTable && ansible.HasHostVariables(s.text):
		return s.withHosts(ansible.ReadINI(s.name, s.dir, s.text))
	case isTable:
		return s.withHosts(table.Read(s.name))
	}
	l, err := hostlist.ReadPlain(s.name, s.text)
	if errors.Is(err, hostlist.ErrNoList) {
		return s.refuse(unknownFormat)
	}
	return s.withHosts(l, err)
}

// isTitle tells a line such as "Cluster: east" above a table from YAML, in which what looks like a
// header is a key, an item, in brackets, or indented further.
func isTitle(first string, table hostlist.Table) bool {
	header, indented := table.Header()
	return !indented && !yamlStart.MatchString(header) && !strings.ContainsAny(first[:1], "{[")
}

func (s source) readYAML() (listing.Listing, error) {
	documents, err := s.parseYAML()
	switch {
	case err != nil:
		return listing.Listing{}, err
	case terraform.Recognises(documents):
		return terraform.Read(documents)
	case kube.IsInstallerFile(documents):
		return kube.ReadInstallerFile(documents, s.dir)
	case kube.Recognises(documents):
		return kube.Read(documents)
	case ansible.Recognises(documents):
		return s.withHosts(ansible.Read(documents, s.dir))
	case len(documents) > 0 && documents[0].Get("plugin").IsScalar():
		return s.refuse("it configures an inventory plugin, which only Ansible can run; " + pipeFromAnsible)
	case len(documents) > 0 && isSpec(documents[0]):
		return s.refuse("it looks like a probemesh spec; give it with -f instead of --inventory")
	default:
		return s.refuse(unknownFormat)
	}
}

func isSpec(document yamlfile.Value) bool {
	return slices.ContainsFunc(specKeys, func(key string) bool { return document.Get(key).Present() })
}

// firstLine returns the first line that is neither blank nor a comment.
func firstLine(text []byte) string {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' && (line[0] != ';' || bytes.Count(line, line[:1]) > 1) {
			return string(line)
		}
	}
	return ""
}

func (s source) refuse(reason string) (listing.Listing, error) {
	return listing.Listing{}, fmt.Errorf("%s: %s", s.name, reason)
}

// withHosts refuses a listing without hosts, from a format whose purpose is to list them.
func (s source) withHosts(l listing.Listing, err error) (listing.Listing, error) {
	switch {
	case err != nil:
		return listing.Listing{}, err
	case len(l.Hosts) > 0:
		return l, nil
	case len(l.Remarks) > 0:
		return s.refuse(fmt.Sprintf("it lists no nodes (%s); add them, in a group such as workers if they were passed over", strings.Join(each.Unique(l.Remarks), "; ")))
	}
	return s.refuse("it lists no hosts; add them, or remove the # before them")
}
