package rules

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Kernel answers questions about one network namespace's netfilter.
type Kernel interface {
	// Ask gives each reply to take, which must copy what it keeps, and may itself ask one question.
	// An error from take ends the answer, and may leave the Kernel of no further use.
	Ask(question Question, take func(Message) error) error
}

// Question is a request of nfnetlink.
type Question struct {
	kind       uint16 // The subsystem in the high byte, and its command in the low one.
	flags      uint16
	family     Family
	attributes string
}

// The flags of a question. An answer that is no dump takes an acknowledgement to end it.
const (
	forAll = unix.NLM_F_DUMP
	forOne = unix.NLM_F_ACK
)

func newQuestion(subsystem, command, flags uint16, family Family, attrs ...*nl.RtAttr) Question {
	question := Question{kind: subsystem<<8 | command, flags: flags, family: family}
	for _, attr := range attrs {
		question.attributes += string(attr.Serialize())
	}
	return question
}

func textAttribute(kind int, text string) *nl.RtAttr {
	return nl.NewRtAttr(kind, nl.ZeroTerminated(text))
}

func nested(kind int, content *nl.RtAttr) *nl.RtAttr {
	return nl.NewRtAttr(kind|unix.NLA_F_NESTED, content.Serialize())
}

func (q Question) encode() []byte {
	order, size := binary.NativeEndian, unix.NLMSG_HDRLEN+nl.SizeofNfgenmsg
	header := make([]byte, size)
	order.PutUint32(header, uint32(size+len(q.attributes)))
	order.PutUint16(header[4:], q.kind)
	order.PutUint16(header[6:], unix.NLM_F_REQUEST|q.flags)
	header[unix.NLMSG_HDRLEN] = byte(q.family)
	return append(header, q.attributes...)
}

// Message is the kernel's description of a table, a chain, a rule or the like: a struct nfgenmsg,
// then attributes.
type Message []byte

func (m Message) parts() (Family, attributes) {
	if len(m) < nl.SizeofNfgenmsg {
		return 0, nil
	}
	return Family(m[0]), attributes(m[nl.SizeofNfgenmsg:])
}

// collect returns a whole answer.
func collect(kernel Kernel, question Question) (replies []Message, err error) {
	err = kernel.Ask(question, func(reply Message) error {
		replies = append(replies, slices.Clone(reply))
		return nil
	})
	return replies, err
}

// Conn is the real Kernel. Unlike package nl, it reads into one buffer, and can stop short of the
// end of a dump. It is meant for one goroutine at a time.
type Conn struct {
	sockets []socket // A socket carries one dump at a time.
	busy    int
	err     error // Why it is of no further use.
}

type socket struct {
	fd     int
	buffer []byte
}

// Dial connects to the calling thread's network namespace. Without nfnetlink, every question fails.
func Dial() (*Conn, error) {
	const longestReply = 64 << 10
	c := new(Conn)
	for range 2 {
		fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
		if errors.Is(err, unix.EPROTONOSUPPORT) {
			c.err = err
			break
		}
		if err != nil {
			c.Close()
			return nil, err
		}
		c.sockets = append(c.sockets, socket{fd, make([]byte, longestReply)})
	}
	return c, nil
}

// Close releases the sockets.
func (c *Conn) Close() {
	for _, s := range c.sockets {
		unix.Close(s.fd)
	}
	c.sockets, c.err = nil, unix.EBADF
}

// Ask implements Kernel.
func (c *Conn) Ask(question Question, take func(Message) error) error {
	if c.err != nil {
		return c.err
	}
	s := c.sockets[c.busy]
	c.busy++
	refusal, err := s.exchange(question, take)
	c.busy--
	if err != nil { // The rest of the answer would pass for the next one.
		c.err = err
		return err
	}
	return refusal
}

// exchange tells the error with which the kernel has ended an answer from one that has cut it short.
func (s socket) exchange(question Question, take func(Message) error) (refusal, err error) {
	if _, err := unix.Write(s.fd, question.encode()); err != nil {
		return nil, err
	}
	order := binary.NativeEndian
	for {
		size, err := unix.Read(s.fd, s.buffer)
		if err != nil {
			return nil, err
		}
		for rest := s.buffer[:size]; len(rest) >= unix.NLMSG_HDRLEN; {
			length, kind, flags := int(order.Uint32(rest)), order.Uint16(rest[4:]), order.Uint16(rest[6:])
			if length < unix.NLMSG_HDRLEN || length > len(rest) {
				return nil, unix.EMSGSIZE
			}
			body := rest[unix.NLMSG_HDRLEN:length]
			if flags&unix.NLM_F_DUMP_INTR != 0 {
				refusal = ErrChanged
			}
			if kind == unix.NLMSG_DONE || kind == unix.NLMSG_ERROR {
				if code := int32(order.Uint32(resized(body, 4))); code != 0 {
					refusal = unix.Errno(-code)
				}
				return refusal, nil
			}
			if err := take(body); err != nil {
				return nil, err
			}
			rest = rest[min(len(rest), (length+unix.NLMSG_ALIGNTO-1)&^(unix.NLMSG_ALIGNTO-1)):]
		}
	}
}
