package membership

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

func FuzzMeta(f *testing.F) {
	meta, _ := proto.Marshal(&pb.GossipMeta{ControlPort: 9047, Addresses: [][]byte{{192, 0, 2, 2}, net.ParseIP("2001:db8::2"), {1}}})
	f.Add("w1", meta)
	f.Add("\x1b[2J\xff", meta[:7])
	f.Fuzz(func(t *testing.T, name string, meta []byte) {
		member := memberOf(&memberlist.Node{Name: name, Addr: net.ParseIP("192.0.2.1"), Meta: meta}).proto()
		if _, err := proto.Marshal(member); err != nil || member.GetName() != words.Clean(member.GetName()) {
			t.Errorf("the member %q would spoil the list: %v", member.GetName(), err)
		}
		for _, address := range member.GetControlAddresses() {
			if _, err := netip.ParseAddrPort(address); err != nil {
				t.Error(err)
			}
		}
	})
}

// chunked delivers its data in pieces of one size.
type chunked struct {
	net.Conn
	data io.Reader
	size int
}

func (c chunked) Read(buffer []byte) (int, error) {
	return c.data.Read(buffer[:min(len(buffer), c.size)])
}

func FuzzStream(f *testing.F) {
	for _, seed := range []string{"\x0a\x00\x00\x00\x02\x01a", "\x0a\x00\x00\x00\x02\x00a", "\xf4\x01a\x0a\x00\x01", "\x0a\x00"} {
		f.Add([]byte(seed), uint8(0))
		f.Add([]byte(seed), uint8(200))
	}
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		sound := (len(data) == 0 || data[0] == encryptedType) && (len(data) <= versionInStream || data[versionInStream] == encryptionVersion)
		read, err := io.ReadAll(&stream{Conn: chunked{data: bytes.NewReader(data), size: int(size) + 1}})
		if sound && (err != nil || !bytes.Equal(read, data)) || !sound && (err == nil || len(read) > versionInStream) {
			t.Errorf("%x was passed on as %x, %v", data, read, err)
		}
	})
}
