package wire

import "encoding/binary"

// EchoHeader is the length of a request to a probe pod that has no padding.
var EchoHeader = len(Mark(0).Payload(0)) + 2

// EchoRequest returns what a probe pod acknowledges: the run's payload, and the length of the
// padding that brings it up to a size.
func (m Mark) EchoRequest(tag uint32, size int) []byte {
	const most = 1<<16 - 1
	padding := min(max(size-EchoHeader, 0), most)
	return append(binary.BigEndian.AppendUint16(m.Payload(tag), uint16(padding)), make([]byte, padding)...)
}

// ParseEchoRequest returns the answer to a request of this run, and how much padding follows its header.
func (m Mark) ParseEchoRequest(request []byte) (answer []byte, padding int, ok bool) {
	tag, marked := m.tagIn(request)
	if !marked || len(request) < EchoHeader {
		return nil, 0, false
	}
	return m.Payload(tag), int(binary.BigEndian.Uint16(request[EchoHeader-2:])), true
}

// Headers returns the length of the headers that a UDP socket adds in this flow.
func (f Flow) Headers() int { return ipHeader(f.Destination) + udpHeader }
