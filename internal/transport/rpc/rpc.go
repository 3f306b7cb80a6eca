// Package rpc sets up gRPC for both ends of every control connection, so that their limits agree.
package rpc

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// The default ports.
const (
	GossipPort = 9046
	AgentPort  = 9047
	ServerPort = 9048
)

// LongestSilence is how long a peer may answer nothing before it is given up. It outlasts five
// retransmissions of a lost segment.
const LongestSilence = 7 * time.Second

const (
	largestMessage = 32 << 20
	// writeBuffer is small because a coordinator has thousands of connections. It bounds a TLS record
	// too, and the reader keeps room for two of the largest that it has had.
	writeBuffer = 4 << 10
	// window is fixed, since gRPC would otherwise follow nearly every message with a ping to measure the path.
	window = 1 << 20
	// A server notices a client that has vanished or frozen after keepaliveTime + keepaliveTimeout at
	// most. gRPC has a client ping only every 10 s: see Watch.
	keepaliveTime    = time.Second
	keepaliveTimeout = LongestSilence
)

// HostPort reads a name or an IP address with an optional port, and returns host:port.
func HostPort(address string, defaultPort uint16) (string, error) {
	address = strings.TrimSpace(address)
	host, number := address, strconv.Itoa(int(defaultPort))
	if ip, err := netip.ParseAddr(strings.Trim(address, "[]")); err == nil {
		host = ip.String()
	} else if strings.Contains(address, ":") {
		host, number, _ = net.SplitHostPort(address) // What it rejects fails the test below.
	}
	if n, err := strconv.ParseUint(number, 10, 16); err != nil || n == 0 || host == "" || strings.ContainsAny(host, "/ []") {
		return "", fmt.Errorf("%q is not an address; write HOST, HOST:PORT or [IPV6]:PORT", address)
	}
	return net.JoinHostPort(host, number), nil
}

// HostPorts applies HostPort to each address of a flag.
func HostPorts(flag string, addresses []string, defaultPort uint16) ([]string, error) {
	complete := make([]string, len(addresses))
	for i, address := range addresses {
		var err error
		if complete[i], err = HostPort(address, defaultPort); err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
	}
	return complete, nil
}
