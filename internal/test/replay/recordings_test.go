package replay

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/report/stored"
)

const extension = ".json.gz"

// recording is shared by all tests, and so is never changed.
type recording struct {
	stem   string // its path without the extension
	report *pb.Report
}

func (r recording) String() string { return filepath.Base(r.stem) }

var readRecordings = sync.OnceValues(func() (all []recording, err error) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*"+extension))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		report, err := readReport(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, recording{strings.TrimSuffix(path, extension), report})
	}
	return all, nil
})

func recordings(t *testing.T) []recording {
	t.Helper()
	all, err := readRecordings()
	if err != nil || len(all) == 0 {
		t.Fatalf("read %d recordings: %v", len(all), err)
	}
	return all
}

func readReport(path string) (*pb.Report, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(unpacked)
	if err != nil {
		return nil, err
	}
	report := new(pb.Report)
	if err := protojson.Unmarshal(text, report); err != nil {
		return nil, err
	}
	return report, stored.Unpack(report)
}

func writeReport(path string, report *pb.Report) error {
	text, err := protojson.Marshal(report)
	if err != nil {
		return err
	}
	var compact, packed bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return err
	}
	packer := gzip.NewWriter(&packed)
	_, err = compact.WriteTo(packer)
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, packed.Bytes(), 0o644)
}

// evidenceOf returns a report without its conclusions, but for the count by which explain knows it to be whole.
func evidenceOf(report *pb.Report) *pb.Report {
	bare := proto.CloneOf(report)
	bare.Summary = &pb.Summary{Paths: new(report.GetSummary().GetPaths())}
	bare.Findings, bare.Notes, bare.Verdicts, bare.RuleResults, bare.EndpointResults = nil, nil, nil, nil, nil
	bare.PodVerdicts, bare.Rates = nil, nil
	bare.RoutineNotes = nil
	return bare
}

// stripped also leaves out what tells of the machine that ran the lab.
func stripped(report *pb.Report) *pb.Report {
	bare := evidenceOf(report)
	for _, node := range bare.GetNodes() {
		if host := node.GetHost(); host != nil {
			host.Kernel, host.Machine = "", ""
		}
	}
	return bare
}

// failer is what the tests of both libraries have.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// concluded returns a copy of a report, with today's conclusions.
func concluded(t failer, report *pb.Report) *pb.Report {
	t.Helper()
	fresh := proto.CloneOf(report)
	if err := diagnose.Conclude(fresh); err != nil {
		t.Fatalf("%v", err)
	}
	return fresh
}
