package stored

import (
	"errors"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
)

const (
	// mostScattered is the most numbers that a report's scattered lists may hold and stay as they are.
	mostScattered = 100_000
	// bitsPerNumber is about how much of a bitmap takes as much text as one number of a list.
	bitsPerNumber = 16
	// firstWithSets is the first format that has destination sets. A release that reads only earlier
	// ones would take a doubt without its list for no doubt.
	firstWithSets = 4
)

// destinations is the two fields in which a message can have its destinations.
type destinations struct {
	list *[]uint32
	set  **uint32
}

func destinationsIn(report *pb.Report) (all []destinations) {
	for _, row := range report.GetRows() {
		for _, doubt := range row.GetDoubts() {
			all = append(all, destinations{&doubt.Destinations, &doubt.DestinationSet})
		}
		for _, proof := range row.GetProofs() {
			all = append(all, destinations{&proof.Destinations, &proof.DestinationSet})
		}
	}
	for _, proof := range report.GetSizes() {
		all = append(all, destinations{&proof.Destinations, &proof.DestinationSet})
	}
	for _, verdict := range report.GetVerdicts() {
		all = append(all, destinations{&verdict.Destinations, &verdict.DestinationSet})
	}
	return all
}

// scatteredIn returns the lists that are longer than a bitmap would be.
func scatteredIn(report *pb.Report) []destinations {
	endpoints := len(report.GetEndpoints())
	return each.Where(destinationsIn(report), func(d destinations) bool {
		return len(*d.list)*bitsPerNumber > endpoints && spans.Set(*d.list).Valid(endpoints)
	})
}

// packDestinations takes a shallow copy. When nodes all over the list fare alike, as those that drop out
// do, every source has a long list of them for each port. The lists become bitmaps, each saved once.
func packDestinations(report *pb.Report) {
	numbers := 0
	for _, d := range scatteredIn(report) {
		numbers += len(*d.list)
	}
	if numbers <= mostScattered || report.GetFormat() < firstWithSets {
		return
	}

	report.Rows, report.Sizes, report.Verdicts = shallowCopies(report.GetRows()), shallowCopies(report.GetSizes()), shallowCopies(report.GetVerdicts())
	for _, row := range report.GetRows() {
		row.Doubts, row.Proofs = shallowCopies(row.GetDoubts()), shallowCopies(row.GetProofs())
	}
	positions := map[string]uint32{}
	for _, d := range scatteredIn(report) {
		bitmap := spans.Set(*d.list).Bitmap()
		if _, known := positions[string(bitmap)]; !known {
			positions[string(bitmap)] = uint32(len(report.GetDestinationSets()))
			report.DestinationSets = append(report.DestinationSets, bitmap)
		}
		*d.list, *d.set = nil, new(positions[string(bitmap)])
	}
}

// unpackDestinations has the messages that name the same set share its list.
func unpackDestinations(report *pb.Report) error {
	lists := each.Map(report.GetDestinationSets(), spans.FromBitmap)
	for _, d := range destinationsIn(report) {
		if *d.set == nil {
			continue
		}
		if int64(**d.set) >= int64(len(lists)) {
			return errors.New("it names a set of destinations that it does not have")
		}
		*d.list, *d.set = lists[**d.set], nil
	}
	report.DestinationSets = nil
	return nil
}
