// Package resolve looks names up as the host's own programs would, and tells where each answer came
// from, which neither the C library nor Go's resolver does.
//
// It follows nsswitch.conf. It reads /etc/hosts and asks DNS itself, and leaves the sources that only
// the C library has to the host's getent.
//
// Of resolv.conf it uses the first three servers, the search domains and ndots. Unlike a program, it
// asks the next server within a fraction of a second, and afterwards asks the one that it passed over
// again. Where the hosts line leaves out files or dns, or another source has the answer, it asks those
// two as well, as a program without glibc would.
package resolve

import (
	"cmp"
	"context"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// mostAddresses bounds an answer, and so what is sent to one endpoint.
const mostAddresses = 32

// Options says how far a Resolver goes.
type Options struct {
	// Patience is the longest wait for one answer. With none, only the host's files are read.
	Patience time.Duration
	// Insist has DNS asked even after it has left a name unanswered, and several times over.
	Insist bool
}

// Resolver is a snapshot of a host's configuration. It is safe for concurrent use.
type Resolver struct {
	Options
	root     fs.FS
	hostname string
	sources  []source
	hosts    hostsFile
	dns      *nameServers

	hostsLine string
	// switchUnseen means that the host may have an nsswitch.conf which the agent was not given.
	switchUnseen bool
	// bypassed is the same servers, for questions that nsswitch.conf would not put to them.
	bypassed *nameServers
}

// New reads the host's configuration. A file that cannot be read counts as absent, as it does in the C library.
// In a container, etc is the folder that has the files of the host's /etc. Otherwise it is empty.
func New(etc string, options Options) *Resolver {
	hostname, _ := os.Hostname()
	if etc != "" {
		r := load(mountedEtc(etc), hostname, options)
		_, err := fs.Stat(r.root, "etc/nsswitch.conf")
		r.switchUnseen = err != nil
		return r
	}
	return load(os.DirFS("/"), hostname, options)
}

func load(root fs.FS, hostname string, options Options) *Resolver {
	read := func(path string) string {
		text, _ := fs.ReadFile(root, path[1:])
		return string(text)
	}
	sources, hostsLine := parseSwitch(read("/etc/nsswitch.conf"))
	resolvConf, resolved := read("/etc/resolv.conf"), read("/run/systemd/resolve/resolv.conf")
	return &Resolver{
		Options: options, root: root, hostname: strings.ToLower(hostname),
		sources: sources, hostsLine: words.Clean(hostsLine), hosts: parseHosts(read(hostsPath)),
		dns: parseResolvConf(resolvConf, resolved, hostname), bypassed: parseResolvConf(resolvConf, resolved, hostname),
	}
}

// answer is what one source says of a name.
type answer struct {
	status    status
	addresses []netip.Addr
	kind      pb.NameSource
	origin    string // the lines or the server
	fullName  string // with the search domain, if one was added
	trouble   string // why the source is unavailable
	// unasked says that the source would have been asked by a program, and was not here.
	unasked bool
	// heard says that a server replied, so that the trouble may be this name's alone.
	heard bool
	// final says that the answer stands for this source and all that follow.
	final bool
}

// Lookup resolves a name, which must be a valid host name.
func (r *Resolver) Lookup(ctx context.Context, name string) *pb.Resolution {
	name = strings.ToLower(name)
	var tried []answer
	for _, s := range r.sources {
		a := r.ask(ctx, s, name)
		tried = append(tried, a)
		if a.status == success || a.final || !a.unasked && s.returnsOn[a.status] {
			break
		}
	}
	if last := tried[len(tried)-1]; last.status != success && r.switchUnseen && r.Insist { // Only such a name can fail a run.
		tried = append(tried, answer{status: unavailable, unasked: true,
			trouble: "neither the hosts file nor DNS gives it, and an agent in a container does not see which other sources nsswitch.conf has"})
	}
	resolution := conclude(tried)
	resolution.Nsswitch = r.blameSwitch(ctx, name, tried)
	return resolution
}

func (r *Resolver) ask(ctx context.Context, s source, name string) answer {
	switch {
	case s.name == "files":
		return r.hosts.lookup(name)
	case s.name == "myhostname":
		return r.myHostname(name)
	case r.isIdle(s, name):
		return answer{status: unavailable}
	case r.Patience == 0 || ctx.Err() != nil:
		return outOfTime(s.name)
	case s.name == "dns":
		return r.dns.lookup(ctx, name, r.Options)
	default:
		return r.getent(ctx, s, name)
	}
}

func outOfTime(source string) answer {
	return answer{status: unavailable, unasked: true, final: true, trouble: "the run did not wait for " + strings.Replace(source, "dns", "DNS", 1)}
}

func conclude(tried []answer) *pb.Resolution {
	join := func(among []answer, text func(answer) string) string {
		return words.Clean(strings.Join(each.Where(each.Map(among, text), func(s string) bool { return s != "" }), "; "))
	}
	trouble := func(a answer) string { return a.trouble }
	unasked := each.Where(tried, func(a answer) bool { return a.unasked })
	switch last := tried[len(tried)-1]; {
	case last.status == success:
		addresses := slices.Compact(slices.SortedFunc(slices.Values(last.addresses), netip.Addr.Compare))
		return &pb.Resolution{
			Outcome: pb.NameOutcome_NAME_OUTCOME_FOUND, Addresses: each.Map(addresses[:min(len(addresses), mostAddresses)], netip.Addr.String),
			Source: last.kind, Origin: words.Clean(last.origin), FullName: words.Clean(last.fullName), Detail: join(unasked, trouble),
		}
	case len(unasked) > 0:
		return &pb.Resolution{Outcome: pb.NameOutcome_NAME_OUTCOME_NOT_ASKED, Detail: join(unasked, trouble)}
	}
	outcome := pb.NameOutcome_NAME_OUTCOME_UNKNOWN
	if join(tried, trouble) != "" {
		outcome = pb.NameOutcome_NAME_OUTCOME_FAILED
	}
	return &pb.Resolution{Outcome: outcome, Detail: cmp.Or(join(tried, func(a answer) string {
		if a.trouble == "" && a.origin != "" {
			return "unknown to " + a.origin
		}
		return a.trouble
	}), "no source in /etc/nsswitch.conf knows it")}
}

// parseAddr reads an address as a host's files and programs write it.
func parseAddr(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	return addr.Unmap().WithZone(""), err == nil
}
