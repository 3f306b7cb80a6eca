package ansible

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/secret"
)

// valuedOptions is the letters of ssh's options that take a value.
const valuedOptions = "BbcDEeFIiJLlmOoPpQRSWw"

// passwordOption matches how the usual proxy commands take a password.
var passwordOption = regexp.MustCompile(`(?i)(sshpass\s+-p\s*|--?[\w-]*(?:auth|pass|passwd|password|secret|token)[ =]+|\w*(?:pass|auth)=)("[^"]*"|'[^']*'|\{\{.*?\}\}|[^\s"']+)`)

// account returns where, as whom and with which key to log in.
func (s *scope) account() listing.Login {
	// Where both forms are set, Ansible's SSH connection takes the old one.
	login := listing.Login{
		Host:    cmp.Or(s.hostName("ansible_ssh_host", "ansible_host"), s.host.name),
		User:    s.text("ansible_ssh_user", "ansible_user"),
		Port:    s.port("ansible_ssh_port", "ansible_port"),
		KeyFile: s.text("ansible_ssh_private_key_file", "ansible_private_key_file"),
	}
	if strings.ContainsAny(login.KeyFile, "\n") || strings.HasPrefix(login.KeyFile, "-----") || secret.HasKey(login.KeyFile) {
		login.KeyFile = "" // The key itself.
	}
	return login
}

func (s *scope) login() listing.Login {
	login := s.account()
	route := listing.Route{Options: s.sshOptions(), Bastion: s.bastion(login)}
	if route.Options != nil || route.Bastion != nil {
		login.Route = &route
	}

	_, become := s.get("ansible_become")
	if become.text == "" {
		return login
	}
	if login.NoSudo = !isTrue(become.text); login.NoSudo {
		s.inv.result.Learn("sudo", "not used", become.origin)
		return login
	}
	s.inv.result.Learn("sudo", "used where it needs no password", become.origin)
	if _, method := s.get("ansible_become_method"); method.text != "" && !strings.HasSuffix(strings.ToLower(method.text), "sudo") {
		s.inv.result.Remark(method.origin, "ansible_become_method is ignored, as only sudo is tried; log in as root where there is none")
	}
	return login
}

func (s *scope) sshOptions() (options []string) {
	for _, name := range []string{"ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"} {
		_, v := s.get(name)
		if v.text == "" {
			continue
		}
		fields, err := shellFields(v.text, false)
		if err != nil || !areOptions(fields) {
			s.refuse(name, v, "a list of ssh's options, with its quotes closed")
		}
		options = append(options, fields...)
		s.inv.result.Learn("ssh options", passwordOption.ReplaceAllString(secret.HideInText(s.shown(name)), "${1}redacted"), v.origin)
	}
	return options
}

// areOptions reports whether ssh would take none of the words for the host or the command.
func areOptions(fields []string) bool {
	for i := 0; i < len(fields); i++ {
		if len(fields[i]) < 2 || fields[i][0] != '-' || fields[i][1] == '-' {
			return false
		}
		if strings.IndexAny(fields[i], valuedOptions) == len(fields[i])-1 {
			i++
		}
		if i == len(fields) {
			return false
		}
	}
	return true
}

// bastion returns the host through which Kubespray logs in. It does so by a default for
// ansible_ssh_common_args, and offers it the node's key.
func (s *scope) bastion(node listing.Login) *listing.Login {
	h := s.inv.hosts["bastion"]
	if h == nil || h == s.host || !s.inv.kubespray || s.has("ansible_ssh_common_args") {
		return nil
	}
	own := scope{inv: s.inv, host: h}
	login := own.account()
	login.KeyFile, s.err = cmp.Or(login.KeyFile, node.KeyFile), cmp.Or(s.err, own.err)
	s.inv.result.Learn("ssh bastion", login.Host, h.origin)
	return &login
}

// otherSystem returns what a host is, if the inventory shows it to be no Linux server.
func (s *scope) otherSystem() string {
	connection := s.connection()
	shell := strings.ToLower(s.value("ansible_shell_type").text)
	switch {
	case connection == "winrm", connection == "psrp", shell == "powershell", shell == "cmd", s.isOnlyIn("windows"):
		return "a Windows host"
	case slices.Contains([]string{"network_cli", "netconf", "httpapi"}, connection), s.value("ansible_network_os").text != "", s.isOnlyIn("switches"):
		return "a network device"
	}
	return ""
}

// isOnlyIn reports whether the host is in a group, and in none that gives it a role in a cluster.
func (s *scope) isOnlyIn(name string) bool {
	return slices.Contains(s.host.groups, s.inv.groups[name]) &&
		!slices.ContainsFunc(s.host.groups, func(g *group) bool { return listing.GroupNamed(g.name).Roles != nil })
}

// connection returns the name of the host's connection plug-in, without its collection.
func (s *scope) connection() string {
	name := strings.ToLower(s.value("ansible_connection").text)
	return name[strings.LastIndex(name, ".")+1:]
}
