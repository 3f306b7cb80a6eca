package budget

import (
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Service is what has a budget.
type Service struct {
	Address netip.AddrPort
	// Node is set if each node has a service of its own at the address, as on loopback.
	Node string
	// Successor is set for the machine that has taken the address over during the run.
	Successor bool
}

// Errand is one caller's exchange with one service.
type Errand struct {
	Service   Service
	Caller    string
	Restraint Restraint
	// StandIn says that the far end is the run's own, so that only the restraint applies.
	StandIn bool
	// Reachable says that the caller's SYNs to the port have been answered in this run.
	Reachable bool
	// Extra says that it is for no path, and so takes the place of half a follow-up. It gets none itself.
	Extra bool
	// Request tells apart what the service is asked for, such as the path of a URL.
	Request string

	endless  bool // Others' follow-ups have shown that its reply has no end.
	followUp bool
	spared   bool
	withheld string // why it was not tried, or not followed up
}

// Restraint holds one errand to less than the budget would allow. The zero value does not.
type Restraint struct {
	once, never bool
	reason      string
}

// Once allows one connection, whose SYN is not sent again, and no follow-up.
// The reason is a clause for the report, such as "22/tcp is a login port".
func Once(reason string) Restraint { return Restraint{once: true, reason: reason} }

// Never allows no connection. The reason is as for Once.
func Never(reason string) Restraint { return Restraint{never: true, reason: reason} }

// FollowUp reports whether the errand has made its first connection, and is now to follow it up.
func (e *Errand) FollowUp() bool { return e.followUp }

// Attempts returns what the agent may do unasked.
func (e *Errand) Attempts() pb.Attempts {
	switch {
	case e.Restraint.once:
		return pb.Attempts_ATTEMPTS_ONCE
	case e.StandIn:
		return pb.Attempts_ATTEMPTS_UNSPECIFIED
	default:
		return pb.Attempts_ATTEMPTS_FIRST
	}
}

// Annotate adds what was withheld to the account of an errand that has ended. One that was not
// tried has no account, and is given one.
func (e *Errand) Annotate(account *pb.Exchange) *pb.Exchange {
	if e.endless {
		account.FollowUpDue = false
	}
	if e.withheld == "" {
		return account
	}
	if account == nil {
		account = &pb.Exchange{Error: "not tried"}
	}
	account.Withheld, account.Spared = e.withheld, e.spared
	return account
}
