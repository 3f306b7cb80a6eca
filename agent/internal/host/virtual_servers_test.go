package host

import (
	"fmt"
	"net/netip"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestParseVirtualServers(t *testing.T) {
	servers := parseVirtualServers(`IP Virtual Server version 1.2.1 (size=4096)
Prot LocalAddress:Port Scheduler Flags
  -> RemoteAddress:Port Forward Weight ActiveConn InActConn
TCP  C6134001:01BB rr 
  -> C0000201:192B      Masq    1      3          0         
  -> C0000202:192B      Masq    0      1          0         
FWM  00000001 rr 
  -> C0000203:0050      Route   1      0          0         
UDP  C613400A:0035 rr 
TCP  [2001:0db8:0000:0000:0000:0000:0000:0001]:01BB rr persistent 10800 00000080
  -> [2001:0db8:0001:0000:0000:0000:0000:0002]:192B      Masq    1      0          0         
`)
	want := map[VirtualServer]string{
		{netip.MustParseAddrPort("198.19.64.1:443"), pb.Protocol_PROTOCOL_TCP}:   "[192.0.2.1]",
		{netip.MustParseAddrPort("198.19.64.10:53"), pb.Protocol_PROTOCOL_UDP}:   "[]",
		{netip.MustParseAddrPort("[2001:db8::1]:443"), pb.Protocol_PROTOCOL_TCP}: "[2001:db8:1::2]",
	}
	for server, backends := range servers {
		if fmt.Sprint(backends) != want[server] {
			t.Errorf("%v: got %v, want %s", server, backends, want[server])
		}
	}
	if len(servers) != len(want) {
		t.Errorf("got %v", servers)
	}
}
