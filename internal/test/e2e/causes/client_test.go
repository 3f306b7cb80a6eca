package causes

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"time"
)

// attemptTimeout is short, since a path that must work is tried until it does.
const attemptTimeout = 300 * time.Millisecond

// ownPort is for the test's datagrams. No run checks it.
const ownPort = 19

// path is a way through the data network, which the test tries with clients of its own.
type path struct {
	from, to *node
	family   family
	port     port
	size     int // of a datagram's payload; zero for a small one
}

func (p path) String() string {
	return fmt.Sprintf("%s to %s, %s, %v", p.from.Name, p.to.Name, p.family, p.port)
}

func (p path) source() net.IP      { return net.ParseIP(p.from.address(p.family)) }
func (p path) destination() net.IP { return net.ParseIP(p.to.address(p.family)) }

// datagram returns the path for a fault that a handshake does not feel: size, or a changed source.
func (p path) datagram(size int) path {
	p.port, p.size = port{udp, ownPort}, size
	return p
}

// works reports whether one attempt gets through. A datagram must keep its source address.
func (p path) works() bool {
	switch p.port.protocol {
	case tcp:
		return p.connects()
	case udp:
		return p.delivers()
	default:
		return p.echoes()
	}
}

// everFails tries often enough to meet a loss of one packet in ten.
func (p path) everFails() bool {
	for range 300 {
		if !p.works() {
			return true
		}
	}
	return false
}

func (p path) connects() bool {
	target := &net.TCPAddr{IP: p.destination(), Port: int(p.port.number)}
	var listener *net.TCPListener
	var err error
	p.to.Do(func() { listener, err = net.ListenTCP("tcp", target) })
	if err == nil { // Otherwise a service has the port.
		defer listener.Close()
	}
	var conn net.Conn
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: p.source()}, Timeout: attemptTimeout}
	p.from.Do(func() { conn, err = dialer.Dial("tcp", target.String()) })
	if err != nil {
		return false
	}
	_ = conn.(*net.TCPConn).SetLinger(0) // Leaves nothing on the port.
	conn.Close()
	return true
}

// delivers listens with a raw socket, which hears what the firewall admits whoever has the port.
func (p path) delivers() bool {
	var ear *net.IPConn
	var conn *net.UDPConn
	var err error
	p.to.Do(func() { ear, err = net.ListenIP(p.family.choose("ip4:17", "ip6:17"), nil) })
	if err != nil {
		return false
	}
	defer ear.Close()
	p.from.Do(func() {
		conn, err = net.DialUDP("udp", &net.UDPAddr{IP: p.source()}, &net.UDPAddr{IP: p.destination(), Port: int(p.port.number)})
	})
	if err != nil {
		return false
	}
	defer conn.Close()
	payload := p.payload()
	_, err = conn.Write(payload)
	return err == nil && hears(ear, p.source(), payload)
}

func (p path) echoes() bool {
	var conn *net.IPConn
	var err error
	p.from.Do(func() { conn, err = net.ListenIP(p.family.choose("ip4:1", "ip6:58"), &net.IPAddr{IP: p.source()}) })
	if err != nil {
		return false
	}
	defer conn.Close()
	payload := p.payload()
	request := slices.Concat([]byte{128, 0, 0, 0}, []byte(rand.Text()[:4]), payload)
	if p.family == v4 { // The kernel sums only ICMPv6.
		request[0] = 8
		request[2], request[3] = checksum(request)
	}
	_, err = conn.WriteTo(request, &net.IPAddr{IP: p.destination()})
	return err == nil && hears(conn, p.destination(), payload)
}

func (p path) payload() []byte {
	return append([]byte(rand.Text()), make([]byte, max(0, p.size-26))...)
}

func hears(conn *net.IPConn, from net.IP, payload []byte) bool {
	_ = conn.SetReadDeadline(time.Now().Add(attemptTimeout))
	for packet := make([]byte, 1<<14); ; {
		n, sender, err := conn.ReadFromIP(packet)
		if err != nil {
			return false
		}
		if sender.IP.Equal(from) && bytes.Contains(packet[:n], payload) {
			return true
		}
	}
}

// checksum is that of RFC 1071.
func checksum(data []byte) (high, low byte) {
	sum := 0
	for i, b := range data {
		sum += int(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^byte(sum >> 8), ^byte(sum)
}
