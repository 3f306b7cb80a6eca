package lab

import (
	"encoding/binary"
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Attachment is a place on a device for an eBPF program.
type Attachment string

// The attachments.
const (
	TCIngress  Attachment = "tc ingress"
	TCEgress   Attachment = "tc egress"
	TCXIngress Attachment = "tcx ingress"
	TCXEgress  Attachment = "tcx egress"
	GenericXDP Attachment = "generic XDP"
	DriverXDP  Attachment = "XDP"
)

// Frames is the Ethernet frames that have some 16 bits at an offset, under a mask.
type Frames struct {
	at          int16
	mask, value uint16
}

// Frames by their type.
var (
	AllFrames  = Frames{}
	NoFrames   = Frames{value: 1}
	IPv4Frames = Frames{12, 0xffff, unix.ETH_P_IP}
	IPv6Frames = Frames{12, 0xffff, unix.ETH_P_IPV6}
)

// FramesToPort is IPv4 without options, to a TCP or UDP port.
func FramesToPort(port uint16) Frames { return Frames{14 + 20 + 2, 0xffff, port} }

// ProgramName is what a tc filter of DropByProgram is called.
const ProgramName = "leftover.o:[from-netdev]"

// NeedBPF skips the test where programs cannot be loaded, as in a user namespace.
func NeedBPF(t T) {
	t.Helper()
	if !HasBPF() {
		t.Skipf("this needs BPF; run as root")
	}
}

// HasBPF reports whether programs can be loaded.
func HasBPF() bool {
	program, err := dropProgram(TCIngress, NoFrames)
	if err == nil {
		program.Close()
	}
	return !errors.Is(err, unix.EPERM)
}

func dropProgram(where Attachment, frames Frames) (*ebpf.Program, error) {
	const xdpDrop, xdpPass, tcDrop, tcNext = 1, 2, 2, -1
	kind, dataAt, drop, pass := ebpf.SchedCLS, int16(76), int32(tcDrop), int32(tcNext) // of struct __sk_buff
	if where == GenericXDP || where == DriverXDP {
		kind, dataAt, drop, pass = ebpf.XDP, 0, xdpDrop, xdpPass
	}
	asLoaded := func(n uint16) int32 { return int32(binary.NativeEndian.Uint16(bigEndian(n))) }
	return ebpf.NewProgram(&ebpf.ProgramSpec{Type: kind, Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R0, pass),
		asm.LoadMem(asm.R2, asm.R1, dataAt, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, dataAt+4, asm.Word),
		asm.Add.Imm(asm.R2, int32(frames.at)+2),
		asm.JGT.Reg(asm.R2, asm.R3, "end"),
		asm.LoadMem(asm.R2, asm.R2, -2, asm.Half),
		asm.And.Imm(asm.R2, asLoaded(frames.mask)),
		asm.JNE.Imm(asm.R2, asLoaded(frames.value), "end"),
		asm.Mov.Imm(asm.R0, drop),
		asm.Return().WithSymbol("end"),
	}})
}

// DropByProgram attaches a program that drops some frames, and returns its ID.
func (k *Link) DropByProgram(where Attachment, frames Frames) ebpf.ProgramID {
	t := k.host.lab.t
	t.Helper()
	NeedBPF(t)
	program, err := dropProgram(where, frames)
	k.check(err, "loading a program")
	defer program.Close()
	device := k.State()
	k.host.Do(func() {
		switch where {
		case TCIngress:
			err = addFilter(device, netlink.HANDLE_MIN_INGRESS, program)
		case TCEgress:
			err = addFilter(device, netlink.HANDLE_MIN_EGRESS, program)
		case GenericXDP:
			err = netlink.LinkSetXdpFdWithFlags(device, program.FD(), unix.XDP_FLAGS_SKB_MODE)
		case DriverXDP:
			err = netlink.LinkSetXdpFdWithFlags(device, program.FD(), unix.XDP_FLAGS_DRV_MODE)
		case TCXIngress, TCXEgress:
			hook := map[Attachment]ebpf.AttachType{TCXIngress: ebpf.AttachTCXIngress, TCXEgress: ebpf.AttachTCXEgress}[where]
			var attached link.Link
			if attached, err = link.AttachTCX(link.TCXOptions{Interface: device.Attrs().Index, Program: program, Attach: hook}); err == nil {
				t.Cleanup(func() { attached.Close() })
			}
		}
	})
	if errors.Is(err, ebpf.ErrNotSupported) {
		t.Skipf("this kernel has no %s", where)
	}
	k.check(err, "attaching a program to "+string(where))
	info, err := program.Info()
	k.check(err, "asking for a program's ID")
	id, _ := info.ID()
	return id
}

func addFilter(device netlink.Link, parent uint32, program *ebpf.Program) error {
	index := device.Attrs().Index
	if err := netlink.QdiscReplace(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT}}); err != nil {
		return err
	}
	return netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: index, Parent: parent, Protocol: unix.ETH_P_ALL},
		Fd:          program.FD(), Name: ProgramName, DirectAction: true,
	})
}

// NoChecksumOffload makes what the link sends have its checksums. On a virtual cable they are
// otherwise neither computed nor checked.
func (k *Link) NoChecksumOffload() {
	k.host.lab.t.Helper()
	k.host.Do(func() {
		tool, err := ethtool.NewEthtool()
		k.check(err, "opening ethtool")
		defer tool.Close()
		k.check(tool.Change(k.Name, map[string]bool{"tx-checksum-ip-generic": false}), "turning checksum offload off")
	})
}
