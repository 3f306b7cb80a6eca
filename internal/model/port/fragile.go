package port

import "slices"

var (
	logins = []uint16{22, 23, 2222, 3389, 5900}
	// A second connection from a neighbour makes a routing daemon drop the session with it. The
	// databases and VNC ban an address that connects and does not log in.
	fragile = []uint16{
		179, 639, 646, // BGP, MSDP, LDP
		3306, 4444, 4567, 4568, // MySQL, and Galera's replication
		5900, // VNC
	}
)

// IsLogin reports whether p is a port that people log in by. Hosts, and firewalls in front of them,
// ban a source that connects to one too often.
func (p Port) IsLogin() bool { return p.IsTCP() && slices.Contains(logins, p.Number) }

// IsFragile reports whether the usual service on p suffers from a connection that says nothing.
func (p Port) IsFragile() bool { return p.IsTCP() && slices.Contains(fragile, p.Number) }
