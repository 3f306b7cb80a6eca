package tap

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Injector puts whole frames on devices, past the host's routes, firewall and bonding driver.
// It is safe for concurrent use.
type Injector struct{ fd int }

// NewInjector opens an Injector.
func NewInjector() (*Injector, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening a packet socket: %w", err)
	}
	return &Injector{fd}, nil
}

// Send puts an Ethernet frame on a device.
func (i *Injector) Send(device int, frame []byte) error {
	const typeAt = 12
	err := unix.Sendto(i.fd, frame, 0, &unix.SockaddrLinklayer{Ifindex: device, Protocol: binary.NativeEndian.Uint16(frame[typeAt:])})
	if errors.Is(err, unix.ENOBUFS) {
		return nil // The device took the frame and dropped it: a loss like any other on that link.
	}
	return err
}

// Close releases the socket.
func (i *Injector) Close() { unix.Close(i.fd) }
