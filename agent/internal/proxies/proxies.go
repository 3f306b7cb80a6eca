// Package proxies reads the proxy variables that a host's programs are started with. It keeps no
// other variable, and nothing that may be a credential.
//
// It reads the units of the kubelet, the container runtimes, K3s and RKE2 with their drop-ins and
// environment files, systemd's DefaultEnvironment, /etc/environment and its own environment. A running
// service may not have read those yet. Docker's daemon.json and shell profiles are not read.
package proxies

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

const largestFile = 1 << 20

// units are the services whose traffic stays mostly within a cluster.
var units = []string{"kubelet", "containerd", "crio", "docker", "k3s", "k3s-agent", "rke2-server", "rke2-agent"}

// Read returns the settings of the files under root and of the agent's own environ, or nil if there are none.
func Read(root fs.FS, environ []string) *pb.Proxies {
	r := &reader{root: root, found: new(pb.Proxies)}

	defaults := r.systemdDefaults()
	for _, unit := range units {
		if env := r.unitEnvironment(unit, defaults); !maps.Equal(env, defaults) {
			r.add(unit+".service", env)
		}
	}
	r.add("systemd's services", defaults)

	const loginFile = "/etc/environment"
	logins := environment{}
	logins.set(loginFile, loginAssignments(r.text(loginFile)))
	r.add("login sessions", logins)

	own := environment{}
	for _, text := range environ {
		own.set("", []assignment{{text, text}})
	}
	r.add("the agent", own)

	if len(r.found.GetEnvironments())+len(r.found.GetUnread()) == 0 {
		return nil
	}
	return r.found
}

// environment is proxy variables by name.
type environment map[string]*pb.ProxyVariable

// assignment is NAME=VALUE without its quotes, and the line that it stands on.
type assignment struct{ text, line string }

// set is the only way into an environment, so that every value is redacted.
func (e environment) set(file string, assignments []assignment) {
	for _, a := range assignments {
		name, value, assigns := strings.Cut(a.text, "=")
		if !assigns {
			continue
		}
		switch name {
		case "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy":
			value = redactProxy(value, a.line)
		case "NO_PROXY", "no_proxy":
			value = redactExceptions(value)
		default:
			continue
		}
		e[name] = &pb.ProxyVariable{Name: name, Value: value, File: words.Clean(file)}
	}
}

type reader struct {
	root  fs.FS
	found *pb.Proxies
}

// add keeps an environment if it names a proxy.
func (r *reader) add(user string, env environment) {
	kept, proxied := &pb.ProxyEnvironment{User: user}, false
	for _, name := range slices.Sorted(maps.Keys(env)) {
		kept.Variables = append(kept.Variables, env[name])
		proxied = proxied || env[name].GetValue() != "" && !strings.EqualFold(name, "no_proxy")
	}
	if proxied {
		r.found.Environments = append(r.found.Environments, kept)
	}
}

// text returns "" for a file that is absent or no regular one: systemd masks by a link to /dev/null.
func (r *reader) text(path string) string {
	info, err := fs.Stat(r.root, relative(path))
	if err != nil || !info.Mode().IsRegular() {
		r.note(path, err)
		return ""
	}
	file, err := r.root.Open(relative(path))
	if err != nil {
		r.note(path, err)
		return ""
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if len(text) > largestFile {
		text, err = nil, errors.New("larger than 1 MiB")
	}
	r.note(path, err)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(text), "\uFEFF"))
}

// note records why something that exists could not be read.
func (r *reader) note(path string, err error) {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if reason := words.Clean(fmt.Sprintf("%s: %v", path, err)); !slices.Contains(r.found.GetUnread(), reason) {
		r.found.Unread = append(r.found.Unread, reason)
	}
}

func relative(path string) string { return strings.TrimPrefix(path, "/") }
