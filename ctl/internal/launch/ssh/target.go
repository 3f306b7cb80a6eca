package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// ReachingTalos says what to do in place of logging in to Talos nodes.
const ReachingTalos = "in a running cluster, give --kube in place of --ssh; " +
	"before the install, boot the machines into a live Linux and name each with --ssh USER@HOST"

// Target is a host to log in to.
type Target struct {
	listing.Login
	Record *pb.NodeRecord // nil if no file lists it
}

// String writes the login as --ssh takes it.
func (t Target) String() string {
	text := t.Host
	if t.Port != 0 {
		text = net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port)))
	}
	if t.User != "" {
		text = t.User + "@" + text
	}
	return text
}

// Targets returns the entries, each written [USER@]HOST[:PORT], or if there are none, the listed
// hosts. An entry that names a listed host takes from it what it does not say itself.
func Targets(entries []string, listed []listing.Host) ([]Target, error) {
	if i := slices.IndexFunc(listed, func(h listing.Host) bool { return h.WithoutSSH }); i >= 0 && len(entries) == 0 {
		return nil, fmt.Errorf("%s: %s runs Talos, which has no SSH; %s", listed[i].GetOrigin(), listed[i].GetName(), ReachingTalos)
	}
	targets := each.Map(listed, targetOf)
	if len(entries) > 0 {
		known := targets
		targets = nil
		for _, entry := range each.Distinct(entries, each.Itself) {
			login, err := parseEntry(entry)
			target := complete(login, known)
			if err == nil && target.Record == nil {
				err = target.check()
			}
			if err != nil {
				return nil, fmt.Errorf("--ssh, entry %d: %w", slices.Index(entries, entry)+1, err)
			}
			targets = append(targets, target)
		}
	}
	for _, target := range targets {
		if err := target.check(); err != nil {
			return nil, fmt.Errorf("%s: %w", cmp.Or(target.Record.GetOrigin(), "--ssh"), err)
		}
	}
	return targets, nil
}

func targetOf(host listing.Host) Target {
	target := Target{host.Login, host.NodeRecord}
	if target.Host == "" {
		target.Host = slices.Concat(host.GetAddresses(), []string{host.GetName()})[0]
	}
	return target
}

func complete(login listing.Login, known []Target) Target {
	meant := each.Where(known, func(t Target) bool { return strings.EqualFold(t.Record.GetName(), login.Host) })
	if len(meant) == 0 {
		meant = each.Where(known, func(t Target) bool { return t.Host == login.Host && (login.Port == 0 || login.Port == t.Port) })
	}
	if len(meant) != 1 {
		return Target{Login: login}
	}
	target := meant[0]
	target.User, target.Port = cmp.Or(login.User, target.User), cmp.Or(login.Port, target.Port)
	return target
}

func parseEntry(entry string) (login listing.Login, err error) {
	login.Host = entry
	if at := strings.LastIndex(entry, "@"); at > 0 {
		login.User, login.Host = entry[:at], entry[at+1:]
	}
	if addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(login.Host, "["), "]")); err == nil {
		login.Host = addr.String()
	} else if strings.Contains(login.Host, ":") {
		var number string
		var valid bool
		login.Host, number, _ = net.SplitHostPort(login.Host) // What it rejects has no port.
		if login.Port, valid = listing.ParsePort(number); !valid {
			return login, errors.New("what follows a colon is no port; write [USER@]HOST[:PORT], with an IPv6 address in brackets and no password")
		}
	}
	return login, nil
}

// ssh puts both into the shell command of a ProxyCommand, so they hold nothing that means anything
// to a shell, and cannot pass for options.
var (
	hostSyntax = regexp.MustCompile(`^[\pL\pN_:][\pL\pN_.:%+-]*$`)
	userSyntax = regexp.MustCompile(`^([\pL\pN_][\pL\pN_.@\\+-]*)?$`)
)

// check quotes nothing, since what is no host or user may hold a password.
func (t Target) check() error {
	if !hostSyntax.MatchString(t.Host) {
		return errors.New("that cannot be a host for ssh; give a name or an address, and no password")
	}
	if t.Route != nil && t.Route.Bastion != nil {
		if err := (Target{Login: *t.Route.Bastion}).check(); err != nil {
			return fmt.Errorf("its bastion: %w", err)
		}
	}
	return checkUser(t.User)
}

func checkUser(user string) error {
	if !userSyntax.MatchString(user) {
		return errors.New("that cannot be a user for ssh; give a login name, and no password")
	}
	return nil
}
