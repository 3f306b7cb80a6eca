package wire

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/probemesh/probemesh/internal/model/port"
)

// What gopacket reads from a frame, it writes again with lengths and checksums of its own.
func TestCraftedFramesAreWhatGopacketWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		length := rapid.SampledFrom([]int{4, 16}).Draw(t, "length")
		addr := rapid.Custom(func(t *rapid.T) netip.Addr {
			addr, _ := netip.AddrFromSlice(append([]byte{32}, rapid.SliceOfN(rapid.Byte(), length-1, length-1).Draw(t, "bytes")...))
			return addr
		})
		source, destination := addr.Draw(t, "source"), addr.Draw(t, "destination")
		from := netip.AddrPortFrom(source, rapid.Uint16Range(40000, 44000).Draw(t, "from")) // gopacket knows no service there.
		tcp, udp, echo := Flow{from, destination, port.TCP(2379)}, Flow{from, destination, port.UDP(2379)}, Flow{from, destination, port.ICMP}
		mark, tag, size := Mark(rapid.Uint64().Draw(t, "mark")), rapid.Uint32().Draw(t, "tag"), rapid.IntRange(0, 9000).Draw(t, "size")
		synAck, envelope := Packet{Tag: tag, Sequence: rapid.Uint32().Draw(t, "sequence")}, Envelope{Source: MAC{2, 0, 0, 0, 0, 1}}

		question := ARPRequest(envelope, source, destination)
		if source.Is6() {
			question = Solicitation(envelope, source, envelope.Source, destination)
		}
		frames := [][]byte{question}
		for _, packet := range append(mark.Fragments(udp, tag), mark.Probe(tcp, tag, size), mark.Probe(udp, tag, size), mark.Probe(echo, tag, size),
			mark.FollowUp(tcp, synAck, size), mark.Acknowledgement(tcp, synAck), Reset(tcp, tag), mark.Answer(tcp, tag), mark.Answer(echo, tag), EmptyDatagram(udp)) {
			frames = append(frames, envelope.Wrap(packet))
		}
		for _, frame := range frames {
			if again := rewritten(t, frame); !bytes.Equal(again, frame[ethernetHeader:]) {
				t.Fatalf("gopacket writes\n%x\nfor\n%x", again, frame[ethernetHeader:])
			}
		}
	})
}

// rewritten returns a frame's content.
func rewritten(t *rapid.T, frame []byte) []byte {
	read := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	var parts []gopacket.SerializableLayer
	var rest []byte
	for _, layer := range read.Layers()[1:] {
		if summed, ok := layer.(interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}); ok {
			if err := summed.SetNetworkLayerForChecksum(read.NetworkLayer()); err != nil {
				t.Fatal(err)
			}
		}
		if layer.LayerType() == layers.LayerTypeICMPv6Echo { // It would write only some of itself.
			break
		}
		part, ok := layer.(gopacket.SerializableLayer)
		if !ok {
			t.Fatalf("gopacket cannot read %x: %v", frame, read)
		}
		parts, rest = append(parts, part), layer.LayerPayload()
	}
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, append(parts, gopacket.Payload(rest))...); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}
