package stored

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	// MostListed is the most traces that stay as they are, for people and scripts to read.
	MostListed = 10_000
	blockSize  = 1024
)

// packTraces takes a shallow copy. Traces are most of a large report, and differ in little but their
// ends and source ports, so they are written as numbers beside tables of the rest.
func packTraces(report *pb.Report) {
	if len(report.GetTraces()) <= MostListed {
		return
	}
	var kinds table[*pb.Trace]
	var testimonies table[*pb.Testimony]
	number := func(testimony *pb.Testimony) uint32 {
		if testimony == nil {
			return 0
		}
		return testimonies.add(testimony) + 1
	}
	for traces := range slices.Chunk(report.GetTraces(), blockSize) {
		block := new(pb.TraceBlock)
		for _, trace := range traces {
			block.Sources = append(block.Sources, trace.GetSource())
			block.Destinations = append(block.Destinations, trace.GetDestination())
			block.Kinds = append(block.Kinds, kinds.add(kindOf(trace)))
			block.AtSources = append(block.AtSources, number(trace.GetAtSource()))
			block.AtDestinations = append(block.AtDestinations, number(trace.GetAtDestination()))
			block.Probes = append(block.Probes, uint32(len(trace.GetSourcePorts())))
			for _, number := range trace.GetSourcePorts() {
				block.SourcePorts = binary.BigEndian.AppendUint16(block.SourcePorts, uint16(number))
			}
		}
		if !slices.ContainsFunc(block.GetProbes(), func(probes uint32) bool { return probes != 1 }) {
			block.Probes = nil
		}
		report.TraceBlocks = append(report.TraceBlocks, block)
	}
	report.Traces, report.TraceKinds, report.Testimonies = nil, kinds.items, testimonies.items
}

func kindOf(trace *pb.Trace) *pb.Trace {
	kind := shallowCopy(trace)
	kind.Source, kind.Destination, kind.SourcePorts, kind.AtSource, kind.AtDestination = 0, 0, nil, nil, nil
	return kind
}

// unpackTraces has the traces share their testimonies, as they do in a run.
func unpackTraces(report *pb.Report) error {
	testimonies := append([]*pb.Testimony{nil}, report.GetTestimonies()...)
	for i, block := range report.GetTraceBlocks() {
		traces, err := tracesOf(block, report.GetTraceKinds(), testimonies)
		if err != nil {
			return fmt.Errorf("trace block %d %w", i, err)
		}
		report.Traces = append(report.Traces, traces...)
	}
	report.TraceBlocks, report.TraceKinds, report.Testimonies = nil, nil, nil
	return nil
}

var errUneven = errors.New("has lists whose lengths do not agree")

func tracesOf(block *pb.TraceBlock, kinds []*pb.Trace, testimonies []*pb.Testimony) (traces []*pb.Trace, err error) {
	counts := block.GetProbes()
	if len(counts) == 0 {
		counts = slices.Repeat([]uint32{1}, len(block.GetSources()))
	}
	for _, column := range [][]uint32{block.GetDestinations(), block.GetKinds(), block.GetAtSources(), block.GetAtDestinations(), counts} {
		if len(column) != len(block.GetSources()) {
			return nil, errUneven
		}
	}
	var sourcePorts []uint32
	for pair := range slices.Chunk(block.GetSourcePorts(), 2) {
		if len(pair) < 2 {
			return nil, errUneven
		}
		sourcePorts = append(sourcePorts, uint32(binary.BigEndian.Uint16(pair)))
	}
	for i, source := range block.GetSources() {
		kind, atSource, atDestination, probes := block.GetKinds()[i], block.GetAtSources()[i], block.GetAtDestinations()[i], counts[i]
		if int64(kind) >= int64(len(kinds)) || int64(max(atSource, atDestination)) >= int64(len(testimonies)) {
			return nil, errors.New("names a kind or a testimony that the report does not have")
		}
		if int64(probes) > int64(len(sourcePorts)) {
			return nil, errUneven
		}
		trace := shallowCopy(kinds[kind])
		trace.Source, trace.Destination = source, block.GetDestinations()[i]
		trace.AtSource, trace.AtDestination = testimonies[atSource], testimonies[atDestination]
		trace.SourcePorts, sourcePorts = sourcePorts[:probes:probes], sourcePorts[probes:]
		traces = append(traces, trace)
	}
	if len(sourcePorts) > 0 {
		return nil, errUneven
	}
	return traces, nil
}

// table keeps one of each message, by its encoding.
type table[M proto.Message] struct {
	items     []M
	positions map[string]uint32
}

// add returns the position of a message in items.
func (t *table[M]) add(message M) uint32 {
	if t.positions == nil {
		t.positions = map[string]uint32{}
	}
	key, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message) // What cannot be encoded fails again when it is saved.
	position, known := t.positions[string(key)]
	if !known {
		position = uint32(len(t.items))
		t.positions[string(key)], t.items = position, append(t.items, message)
	}
	return position
}
