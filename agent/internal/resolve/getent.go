package resolve

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// isIdle reports whether a source would declare itself unavailable for a name, which saves running getent.
func (r *Resolver) isIdle(s source, name string) bool {
	if s.name == "resolve" {
		_, err := fs.Stat(r.root, "run/systemd/resolve")
		return err != nil
	}
	minimal := strings.HasPrefix(s.name, "mdns") && strings.HasSuffix(s.name, "_minimal")
	return minimal && !strings.HasSuffix(strings.TrimSuffix(name, "."), ".local")
}

// getent asks a source that only the C library can.
func (r *Resolver) getent(ctx context.Context, s source, name string) answer {
	if _, contained := r.root.(mountedEtc); contained { // A getent here would not be the host's.
		return answer{status: unavailable, unasked: true, trouble: "the source " + s.name + " cannot be asked from a container"}
	}
	a := r.runGetent(ctx, s.name, "-s", s.name, "ahosts", "--", name)
	if a.status != notFound || !s.returnsOn[notFound] && !s.returnsOn[unavailable] {
		return a
	}
	// What follows depends on whether the source is unavailable or lacks the name. getent does not
	// tell the two apart, so it has to do the whole look-up.
	a = r.runGetent(ctx, "nsswitch.conf", "ahosts", "--", name)
	a.final = true
	return a
}

func (r *Resolver) runGetent(ctx context.Context, source string, args ...string) answer {
	const keyNotFound = 2 // its exit status
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "getent", args...)
	cmd.WaitDelay = 100 * time.Millisecond
	output, err := cmd.Output()

	a := answer{kind: pb.NameSource_NAME_SOURCE_GETENT, origin: source + " (by getent)"}
	for line := range strings.Lines(string(output)) {
		first, _, _ := strings.Cut(line, " ")
		if addr, valid := parseAddr(first); valid {
			a.addresses = append(a.addresses, addr)
		}
	}
	switch {
	case err == nil && len(a.addresses) > 0:
	case ctx.Err() != nil:
		return outOfTime(a.origin)
	case cmd.ProcessState.ExitCode() == keyNotFound:
		a.status = notFound
	case errors.Is(err, exec.ErrNotFound):
		a.status, a.unasked, a.trouble = unavailable, true, "the source "+source+" cannot be asked without getent"
	default:
		a.status, a.unasked, a.trouble = unavailable, true, "getent could not ask the source "+source
	}
	return a
}
