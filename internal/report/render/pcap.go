package render

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// Pcap returns captured packets in the pcapng format. Each device of each node is an interface of
// its own, named NODE:DEVICE, and the times are that node's.
func Pcap(packets []*pb.CapturedPacket) ([]byte, error) {
	packets = slices.SortedStableFunc(slices.Values(packets),
		func(a, b *pb.CapturedPacket) int { return cmp.Compare(a.GetUnixNanos(), b.GetUnixNanos()) })
	nameOf := func(packet *pb.CapturedPacket) string { return packet.GetNode() + ":" + packet.GetInterface() }
	names := each.Distinct(packets, nameOf)
	if names == nil {
		names = []string{"none"} // The format needs one.
	}
	devices := each.Map(names, func(name string) pcapgo.NgInterface {
		return pcapgo.NgInterface{Name: name, LinkType: layers.LinkTypeNull}
	})

	var file bytes.Buffer
	writer, err := pcapgo.NewNgWriterInterface(&file, devices[0],
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "probemesh"}})
	if err != nil {
		return nil, err
	}
	for _, device := range devices[1:] {
		if _, err := writer.AddInterface(device); err != nil {
			return nil, err
		}
	}
	for _, packet := range packets {
		data := withFamily(packet.GetData())
		info := gopacket.CaptureInfo{
			Timestamp: time.Unix(0, packet.GetUnixNanos()), InterfaceIndex: slices.Index(names, nameOf(packet)),
			CaptureLength: len(data), Length: len(data) + max(int(packet.GetLength())-len(packet.GetData()), 0),
		}
		if err := writer.WritePacket(info, data); err != nil {
			return nil, err
		}
	}
	err = writer.Flush()
	return file.Bytes(), err
}

// withFamily puts the null link type's header before an IP packet. The raw type would need none,
// but libpcap refuses a file with several interfaces of that type.
func withFamily(packet []byte) []byte {
	family := layers.ProtocolFamilyIPv6BSD
	if len(packet) > 0 && packet[0]>>4 == 4 {
		family = layers.ProtocolFamilyIPv4
	}
	return append(binary.LittleEndian.AppendUint32(nil, uint32(family)), packet...)
}
