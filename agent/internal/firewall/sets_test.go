package firewall

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// loadPortMap accepts the even ports from 2 up to a last one, and drops the others by a catch-all.
func (l *lab) loadPortMap(last int) {
	l.t.Helper()
	var elements strings.Builder
	for port := 2; port <= last; port += 2 {
		fmt.Fprintf(&elements, "%d : accept, ", port)
	}
	l.host.run(nft, fmt.Sprintf(`table ip t {
		map ports { type inet_service : verdict; elements = { %s * : drop }; }
		chain in { type filter hook input priority 0; tcp dport vmap @ports; }
	}
	`, &elements))
}

func (l *lab) wantEvenPortsOpen(ruleset *Ruleset, last int) {
	l.t.Helper()
	for port := 1; port <= last; port++ {
		got, want := ruleset.Trace(l.syn(port, peer4)), pb.FirewallAction_FIREWALL_ACTION_DROP
		if port%2 == 0 {
			want = pb.FirewallAction_FIREWALL_ACTION_ACCEPT
		}
		if got.GetAction() != want {
			l.t.Fatalf("port %d: got %s, want %s", port, summary(got), want)
		}
	}
}

func TestASetIsReadWholeOnlyForManyKeys(t *testing.T) {
	const few, many = 10, 1000
	l := newLab(t)
	l.loadPortMap(many)
	kernel, size := l.open().kernel, 0
	ruleset := rulesetOf(t, kernelFunc(func(question rules.Question, take func(rules.Message) error) error {
		return kernel.Ask(question, func(reply rules.Message) error {
			size += len(reply)
			return take(reply)
		})
	}))
	l.wantEvenPortsOpen(ruleset, few)
	if most := 400 * few; size > most {
		t.Errorf("the kernel gave %d bytes for %d keys, want at most %d", size, few, most)
	}
	l.wantEvenPortsOpen(ruleset, many)
}

func TestASetIsReadWholeIfTheKernelGivesNoSingleElement(t *testing.T) {
	l := newLab(t)
	l.loadPortMap(4)
	kernel := l.open().kernel
	l.wantEvenPortsOpen(rulesetOf(t, kernelFunc(func(question rules.Question, take func(rules.Message) error) error {
		if err := kernel.Ask(question, take); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return unix.EINVAL
	})), 4)
}
