package evidence

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
)

// service is the far end of paths.
type service struct {
	endpoint *Endpoint
	port     port.Port
}

func (ev *Evidence) addServices() error {
	ev.services, ev.spoken = map[service]*pb.ServiceRecord{}, map[port.Port]pb.Speech{}
	for _, row := range ev.Report.GetRows() {
		for i, demand := range row.GetDemands() {
			if demand.GetSpeech() != pb.Speech_SPEECH_UNSPECIFIED {
				ev.spoken[port.FromProto(row.GetPorts()[i])] = demand.GetSpeech()
			}
		}
	}
	for i, record := range ev.Report.GetServices() {
		valid := func(sources []uint32) bool { return spans.Set(sources).Valid(len(ev.Endpoints)) }
		if !ev.has(record.GetEndpoint()) || !valid(record.GetAnswered()) ||
			slices.ContainsFunc(record.GetTroubles(), func(t *pb.ExchangeTrouble) bool { return !valid(t.GetSources()) }) {
			return fmt.Errorf("service %d names endpoints that the report does not have", i)
		}
		ev.services[service{ev.Endpoints[record.GetEndpoint()], port.FromProto(record.GetPort())}] = record
	}
	return nil
}

// HasExchanges reports whether any path asks for TLS or HTTP.
func (ev *Evidence) HasExchanges() bool { return len(ev.spoken) > 0 }

// Speech returns what must be spoken on a path.
func (ev *Evidence) Speech(path Path) pb.Speech {
	if !ev.HasExchanges() { // This spares a plain run a search for every path.
		return pb.Speech_SPEECH_UNSPECIFIED
	}
	return ev.Demand(path).GetSpeech()
}

// Label returns a path's port as it was asked for, such as "6443/tls".
func (ev *Evidence) Label(path Path) string { return path.Port.Speaking(ev.Speech(path)).String() }

// PortLabel is Label for a port of many paths.
func (ev *Evidence) PortLabel(p port.Port) string { return p.Speaking(ev.spoken[p]).String() }

// StoodIn reports whether a stand-in held the path's port.
func (p Path) StoodIn() bool { return p.Destination.Node.Port(p.Port).GetStandIn() }

// Attended reports whether anything may be at the path's end to have an exchange with.
func (p Path) Attended() bool {
	return p.StoodIn() || p.Destination.Served(p.Port) || p.Destination.Node.Port(p.Port).GetMaybeServed()
}

// Service returns the record of the exchanges with a path's far end, or nil if none was made.
func (ev *Evidence) Service(path Path) *pb.ServiceRecord {
	return ev.services[service{path.Destination, path.Port}]
}

// Answered reports whether a path's exchange went well.
func (ev *Evidence) Answered(path Path) bool {
	return spans.Set(ev.Service(path).GetAnswered()).Contains(path.Source.Position)
}

// Trouble returns the account of an exchange that went wrong as the path's did, or nil.
func (ev *Evidence) Trouble(path Path) *pb.Exchange {
	for _, trouble := range ev.Service(path).GetTroubles() {
		if spans.Set(trouble.GetSources()).Contains(path.Source.Position) {
			return trouble.GetExchange()
		}
	}
	return nil
}
