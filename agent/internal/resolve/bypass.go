package resolve

import (
	"context"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// A program without glibc, as a static Go or a musl binary is, reads /etc/hosts and asks DNS whatever
// nsswitch.conf says. Where the two ways end differently, the hosts line is the cause.

// blameSwitch returns how the hosts line decided a look-up, or nil if the result is the same without it.
func (r *Resolver) blameSwitch(ctx context.Context, name string, tried []answer) *pb.SwitchEffect {
	last := tried[len(tried)-1]
	unasked := slices.ContainsFunc(tried, func(a answer) bool { return a.unasked })
	switch {
	case last.status == success && r.needsGlibc(name, last):
		if plain := r.lookUpPlainly(ctx, name); plain.status == notFound {
			return &pb.SwitchEffect{HostsLine: r.hostsLine, GlibcOnly: true, Origin: words.Clean(plain.origin)}
		}
	case last.status != success && !unasked && (r.skipped(tried, "files") || r.skipped(tried, "dns")):
		if plain := r.lookUpPlainly(ctx, name); plain.status == success {
			return &pb.SwitchEffect{HostsLine: r.hostsLine, Skipped: plain.kind, Origin: words.Clean(plain.origin)}
		}
	}
	return nil
}

func (r *Resolver) skipped(tried []answer, name string) bool {
	return !slices.ContainsFunc(r.sources[:len(tried)], func(s source) bool { return s.name == name })
}

// needsGlibc leaves out the names of the host itself, which many sound hosts have from myhostname alone.
func (r *Resolver) needsGlibc(name string, found answer) bool {
	short, _, _ := strings.Cut(r.hostname, ".")
	name = strings.TrimSuffix(name, ".")
	return found.kind == pb.NameSource_NAME_SOURCE_GETENT && !slices.Contains([]string{r.hostname, short, "localhost"}, name)
}

// lookUpPlainly waits little for a node's name: the host may not use its name servers because it has none.
func (r *Resolver) lookUpPlainly(ctx context.Context, name string) answer {
	if a := r.hosts.lookup(name); a.status == success {
		return a
	}
	options := Options{Patience: r.Patience}
	if !r.Insist {
		options.Patience /= 8
	}
	if options.Patience == 0 {
		return outOfTime("dns")
	}
	return r.bypassed.lookup(ctx, name, options)
}
