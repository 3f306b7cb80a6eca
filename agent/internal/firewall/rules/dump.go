package rules

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Message is the kernel's description of a table, a chain, a rule or another part of a ruleset.
type Message struct {
	Request int    // The NFT_MSG_GET* that it answers.
	Body    []byte // A struct nfgenmsg, then attributes.
}

func (m Message) parts() (Family, attributes) {
	if len(m.Body) < nl.SizeofNfgenmsg {
		return 0, nil
	}
	return Family(m.Body[0]), m.Body[nl.SizeofNfgenmsg:]
}

// Dump returns one generation of the ruleset of the calling thread's network namespace, with each
// part ahead of those that refer to it. A kernel without nftables has an empty one.
func Dump() ([]Message, error) {
	const attempts = 10
	for range attempts {
		before, err := generation()
		switch {
		case errors.Is(err, unix.EPERM):
			return nil, fmt.Errorf("CAP_NET_ADMIN is needed: %w", err)
		case errors.Is(err, unix.EPROTONOSUPPORT), errors.Is(err, unix.EINVAL): // No nfnetlink, or no nf_tables.
			return nil, nil
		case err != nil:
			return nil, err
		}
		messages, dumpErr := dumpParts()
		after, err := generation()
		if err != nil {
			return nil, err
		}
		if before == after && !errors.Is(dumpErr, nl.ErrDumpInterrupted) {
			return messages, dumpErr
		}
	}
	return nil, fmt.Errorf("the ruleset changed during each of %d attempts", attempts)
}

// generation returns a number that every change to the ruleset raises.
func generation() (uint32, error) {
	replies, err := ask(unix.NFT_MSG_GETGEN, 0, unix.NFPROTO_UNSPEC)
	if err != nil || len(replies) == 0 {
		return 0, err
	}
	_, attrs := replies[0].parts()
	return attrs.number(unix.NFTA_GEN_ID), nil
}

func dumpParts() ([]Message, error) {
	var messages []Message
	for _, request := range []int{unix.NFT_MSG_GETTABLE, unix.NFT_MSG_GETCHAIN,
		unix.NFT_MSG_GETOBJ, unix.NFT_MSG_GETSET, unix.NFT_MSG_GETRULE} {
		replies, err := ask(request, unix.NLM_F_DUMP, unix.NFPROTO_UNSPEC)
		if err != nil {
			return nil, err
		}
		messages = append(messages, replies...)
		if request != unix.NFT_MSG_GETSET {
			continue
		}
		for _, set := range replies {
			family, attrs := set.parts()
			elements, err := ask(unix.NFT_MSG_GETSETELEM, unix.NLM_F_DUMP, family,
				nl.NewRtAttr(unix.NFTA_SET_ELEM_LIST_TABLE, attrs.get(unix.NFTA_SET_TABLE)),
				nl.NewRtAttr(unix.NFTA_SET_ELEM_LIST_SET, attrs.get(unix.NFTA_SET_NAME)))
			if err != nil {
				return nil, err
			}
			messages = append(messages, elements...)
		}
	}
	return messages, nil
}

func ask(request, flags int, family Family, attrs ...*nl.RtAttr) ([]Message, error) {
	return askSubsystem(unix.NFNL_SUBSYS_NFTABLES, request, flags, family, attrs...)
}

func askSubsystem(subsystem, request, flags int, family Family, attrs ...*nl.RtAttr) ([]Message, error) {
	query := nl.NewNetlinkRequest(subsystem<<8|request, flags)
	query.AddData(&nl.Nfgenmsg{NfgenFamily: uint8(family), Version: unix.NFNETLINK_V0})
	for _, attr := range attrs {
		query.AddData(attr)
	}
	bodies, err := query.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil {
		return nil, err
	}
	replies := make([]Message, len(bodies))
	for i, body := range bodies {
		replies[i] = Message{request, body}
	}
	return replies, nil
}
