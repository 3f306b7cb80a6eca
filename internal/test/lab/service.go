package lab

import (
	"cmp"
	"context"
	"io"
	"net"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// Backlog is the accept queue of a TCP Service: as short as some real ones are.
const Backlog = 10

// Service plays a real service. It never answers, and records what it is handed.
type Service struct {
	mu       sync.Mutex
	clients  []string
	received []byte
}

// Clients returns the source address of each connection or datagram so far.
func (s *Service) Clients() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]string(nil), s.clients...)
}

// Received returns all the data so far.
func (s *Service) Received() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.received)
}

// Write records data from a client.
func (s *Service) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = append(s.received, data...)
	return len(data), nil
}

func (s *Service) greet(client net.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	address, _, _ := net.SplitHostPort(client.String())
	s.clients = append(s.clients, address)
}

// ServeTCP starts a service on a port of all of the host's addresses.
func (h *Host) ServeTCP(port uint16) *Service {
	h.lab.t.Helper()
	return h.ServeTCPAt("", port)
}

// ServeTCPAt starts a service on a port of one address.
func (h *Host) ServeTCPAt(address string, port uint16) *Service {
	h.lab.t.Helper()
	listener, service := h.Listen(address, port), new(Service)
	h.check(shortenBacklog(listener), "setting the backlog of port %d", port)
	ctx, cancel := context.WithCancel(context.Background())
	h.lab.t.Cleanup(cancel)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			service.greet(conn.RemoteAddr())
			go func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				_, _ = io.Copy(service, conn) // Probes end with a reset.
			}()
		}
	}()
	return service
}

// Listen opens a TCP port until the test ends, for a service of the test's own. An empty address
// is all of them.
func (h *Host) Listen(address string, port uint16) *net.TCPListener {
	h.lab.t.Helper()
	var config net.ListenConfig
	config.SetMultipathTCP(false) // Few real services have it.
	var listener net.Listener
	var err error
	h.Do(func() { listener, err = config.Listen(context.Background(), "tcp", hostPort(address, port)) })
	h.check(err, "listening")
	h.lab.t.Cleanup(func() { listener.Close() })
	return listener.(*net.TCPListener)
}

func shortenBacklog(listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var listenErr error
	err = raw.Control(func(fd uintptr) { listenErr = unix.Listen(int(fd), Backlog) })
	return cmp.Or(err, listenErr)
}

// ServeUDP starts a service on a port of all of the host's addresses.
func (h *Host) ServeUDP(port uint16) *Service {
	h.lab.t.Helper()
	var conn *net.UDPConn
	var err error
	h.Do(func() { conn, err = net.ListenUDP("udp", &net.UDPAddr{Port: int(port)}) })
	h.check(err, "listening")
	h.lab.t.Cleanup(func() { conn.Close() })
	service := new(Service)
	go func() {
		for datagram := make([]byte, 1<<16); ; {
			n, client, err := conn.ReadFrom(datagram)
			if err != nil {
				return
			}
			service.greet(client)
			_, _ = service.Write(datagram[:n])
		}
	}()
	return service
}

func hostPort(address string, port uint16) string {
	return net.JoinHostPort(address, strconv.Itoa(int(port)))
}
