// Command bare is the benchmarks' yardstick: the least that a check by full handshakes can do.
//
//	bare PORTS             accepts and closes connections, until it is killed
//	bare PORTS ADDRESS...  connects to each port of each address in turn, and prints how many were open
//
// It imports little, so that its start costs next to nothing.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"syscall"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: bare PORT,... [ADDRESS]...")
	}
	runtime.GOMAXPROCS(1)
	ports, addresses := strings.Split(os.Args[1], ","), os.Args[2:]
	if len(addresses) == 0 {
		for _, port := range ports {
			go func() { log.Fatal(serve(port)) }()
		}
		select {}
	}
	open := 0
	for _, address := range addresses {
		for _, port := range ports {
			if handshake(netip.MustParseAddrPort(address+":"+port)) == nil {
				open++
			}
		}
	}
	fmt.Println(open)
}

func serve(port string) error {
	listener, err := net.Listen("tcp4", ":"+port)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			conn.Close()
		}
	}
	return err
}

// handshake connects, and hangs up with a reset as an agent does.
func handshake(to netip.AddrPort) error {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	if err := syscall.SetsockoptLinger(socket, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1}); err != nil {
		return err
	}
	for {
		switch err := syscall.Connect(socket, &syscall.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}); {
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EISCONN): // An interrupted attempt went on by itself.
			return nil
		default:
			return err
		}
	}
}
