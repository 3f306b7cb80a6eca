package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What ordinary clients and the kernel say of a host, by which a test shows that its fault is
// there, and that the product did no harm.

// connectTimeout is below TCP's first retransmission, so each attempt is one SYN.
const connectTimeout = 900 * time.Millisecond

// Dial connects from the host to an IP address and port. Any goroutine may call it.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if visitErr := h.namespaces.visit(func() { conn, err = new(net.Dialer).DialContext(ctx, network, address) }); visitErr != nil {
		return nil, visitErr
	}
	return conn, err
}

// Connects reports whether one ordinary TCP handshake succeeds.
func (h *Host) Connects(address string, port uint16) bool {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	conn, err := h.Dial(ctx, "tcp", hostPort(address, port))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// SometimesConnects reports whether some flows get through and others do not.
func (h *Host) SometimesConnects(address string, port uint16) bool {
	const attempts = 40
	seen := map[bool]bool{}
	for i := 0; i < attempts && len(seen) < 2; i++ {
		seen[h.Connects(address, port)] = true
	}
	return len(seen) == 2
}

// Send hands data to a port, over "tcp" or "udp".
func (h *Host) Send(network, address string, port uint16, data string) {
	h.lab.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := h.Dial(ctx, network, hostPort(address, port))
	h.check(err, "connecting")
	defer conn.Close()
	_, err = conn.Write([]byte(data))
	h.check(err, "sending")
}

// Listening reports whether anything on the host holds a "tcp" or "udp" port, on any address.
func (h *Host) Listening(network string, port uint16) bool {
	h.lab.t.Helper()
	const local, remote = 1, 2
	return slices.ContainsFunc(h.sockets(network), func(socket []string) bool {
		return strings.HasSuffix(socket[local], fmt.Sprintf(":%04X", port)) && strings.HasSuffix(socket[remote], ":0000")
	})
}

// RawSockets returns how many raw IP sockets are open on the host. An agent's witness has some.
func (h *Host) RawSockets() int {
	h.lab.t.Helper()
	return len(h.sockets("raw"))
}

func (h *Host) sockets(kind string) [][]string {
	h.lab.t.Helper()
	return slices.Concat(h.procTable(kind)[1:], h.procTable(kind + "6")[1:])
}

// Counter returns one of the kernel's counters by the name that nstat gives it, such as
// TcpExtListenOverflows.
func (h *Host) Counter(name string) int {
	h.lab.t.Helper()
	for pair := range slices.Chunk(slices.Concat(h.procTable("snmp"), h.procTable("netstat")), 2) {
		names, values := pair[0], pair[1]
		field, inGroup := strings.CutPrefix(name, strings.TrimSuffix(names[0], ":"))
		if i := slices.Index(names, field); inGroup && i > 0 {
			value, err := strconv.Atoi(values[i])
			h.check(err, "reading %s", name)
			return value
		}
	}
	h.lab.t.Fatalf("the kernel has no counter %s", name)
	return 0
}

func (h *Host) procTable(name string) (rows [][]string) {
	h.lab.t.Helper()
	var text []byte
	var err error
	h.Do(func() { text, err = os.ReadFile("/proc/thread-self/net/" + name) })
	h.check(err, "reading the kernel's tables")
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}
