package page

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func diagnosed(t *testing.T, report *pb.Report) *evidence.Evidence {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	return ev
}

func written(t *testing.T, report *pb.Report) string {
	t.Helper()
	var text strings.Builder
	if err := Write(&text, diagnosed(t, report)); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestANameStaysInsideTheData(t *testing.T) {
	const name = `</script><!--<script>{{script}}##[error][[ATTACHMENT|x]]`
	hosts := fixture.Flat(2)
	hosts[0].Name = name + "\u202e"
	report := fixture.Report(hosts, "6443")
	fixture.LoseOnWire(report, 0, 1, 0)
	text := written(t, report)
	for _, harmful := range []string{"<!--", "##[", "[[ATTACHMENT|", "\u202e"} {
		if strings.Contains(text, harmful) {
			t.Errorf("the file has %q", harmful)
		}
	}
	var view View
	data := regexp.MustCompile(`(?s)application/json">(.*?)</script>`).FindStringSubmatch(text)[1]
	if err := json.Unmarshal([]byte(data), &view); err != nil || !strings.HasPrefix(view.Nodes[0].Name, name) {
		t.Errorf("%v; the data is %s", err, data)
	}
	if !strings.Contains(text, "connect-src 'none'") || !strings.Contains(text, `id="fallback">FAIL`) {
		t.Error("the file must forbid requests, and give its verdict without a script")
	}
}

func TestTheViewGrowsWithNodes(t *testing.T) {
	bytesPerNode := func(nodes int) int {
		return (len(written(t, fixture.Report(fixture.Flat(nodes), "6443", "10250"))) - len(Served())) / nodes
	}
	if small, large := bytesPerNode(100), bytesPerNode(400); large > small*11/10 {
		t.Errorf("four times the nodes take %d bytes each, up from %d", large, small)
	}
}

func TestEveryPlaceOfLossHasAStation(t *testing.T) {
	for _, place := range []evidence.Location{
		evidence.SourceAddress, evidence.SourceRoute, evidence.SourceFilter, evidence.SourceNeighbor,
		evidence.WireOut, evidence.Impostor, evidence.WrongMAC, evidence.DestinationFilter,
		evidence.Backlog, evidence.ReplyRoute, evidence.ReplyFilter, evidence.ReplyNeighbor,
		evidence.WireBack, evidence.ReplyWrongMAC, evidence.ReturnFilter,
		evidence.FollowUpHeld, evidence.FollowUpLost, evidence.FollowUpFiltered,
	} {
		loss := losses[place]
		rightPacket := (loss.packet == answer) == place.OnReturn() && (loss.packet == followUp) == place.AfterHandshake()
		if loss.station == 0 || !rightPacket || place.OnWire() && loss.station != wire {
			t.Errorf("place %v is drawn as %v", place, loss)
		}
	}
}

func TestALossIsPlacedOnlyByWitnesses(t *testing.T) {
	for name, c := range map[string]struct {
		atDestination *pb.Testimony
		want          []Lane
	}{
		"never seen":   {new(pb.Testimony), []Lane{{Packet: request, LostAt: wire, AtSource: "eth0"}}},
		"not admitted": {&pb.Testimony{Request: &pb.Sighting{Interfaces: []string{"eth0"}}}, []Lane{{Packet: request, LostAt: destinationFirewall, AtSource: "eth0", AtDestination: "eth0"}}},
		"no witness":   {nil, nil},
	} {
		report := fixture.Report(fixture.Flat(2), "6443")
		fixture.LoseOnWire(report, 0, 1, 0)
		report.Traces[0].AtDestination = c.atDestination
		journey := NewView(diagnosed(t, report)).Traces[0].Journeys[0]
		if difference := cmp.Diff(c.want, journey.Lanes); difference != "" || !journey.Lost {
			t.Errorf("%s: %+v\n%s", name, journey, difference)
		}
	}
}
