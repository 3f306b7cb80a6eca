package history

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// format is the version of this layout, in which numbers in keys are big-endian:
//
//	probemesh/format        the version, in decimal
//	entries/SEQUENCE        a CRC-32, then a RunEntry
//	reports/SEQUENCE/CHUNK  a part of a Report, compressed with gzip
const format = 1

var (
	metaBucket, formatKey        = []byte("probemesh"), []byte("format")
	entriesBucket, reportsBucket = []byte("entries"), []byte("reports")
)

// chunkSize lets four chunks fill a page. A larger value needs free pages in a row, and the file,
// which never shrinks, would grow around the gaps.
const chunkSize = 990

var errForeign = errors.New("is not a probemesh history")

type newerError int

func (e newerError) Error() string {
	return fmt.Sprintf("has format %d, and this release reads up to %d", int(e), format)
}

// isBlank reports whether bbolt has made the file, which takes transactions 0 and 1, and nothing has written to it.
func isBlank(tx *bbolt.Tx) bool { return tx.ID() <= 1 }

func layOut(tx *bbolt.Tx) error {
	for _, name := range [][]byte{metaBucket, entriesBucket, reportsBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(format)))
}

func checkFormat(tx *bbolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		if first, _ := tx.Cursor().First(); first == nil || tx.Bucket(entriesBucket) != nil || tx.Bucket(reportsBucket) != nil {
			return damage("its format is missing")
		}
		return errForeign
	}
	switch version, _ := strconv.Atoi(string(meta.Get(formatKey))); {
	case version > format:
		return newerError(version)
	case version < 1:
		return damage("its format cannot be read")
	case tx.Bucket(entriesBucket) == nil || tx.Bucket(reportsBucket) == nil:
		return damage("its runs are missing")
	default:
		return nil
	}
}

func keyOf(run *pb.RunEntry) []byte { return binary.BigEndian.AppendUint64(nil, run.GetSequence()) }

func chunkKey(index int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(index)) }

func checksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data))
}

// writeRun also gives the run its sequence.
func writeRun(tx *bbolt.Tx, run *pb.RunEntry, packed []byte) (err error) {
	entries := tx.Bucket(entriesBucket)
	if run.Sequence, err = entries.NextSequence(); err != nil {
		return err
	}
	encoded, err := proto.Marshal(run)
	if err != nil {
		return err
	}
	chunks, err := tx.Bucket(reportsBucket).CreateBucket(keyOf(run))
	if err != nil {
		return err
	}
	entries.FillPercent, chunks.FillPercent = 1, 1 // Keys only grow, so pages need no spare room.
	for i, chunk := range slices.Collect(slices.Chunk(packed, chunkSize)) {
		if err := chunks.Put(chunkKey(i), chunk); err != nil {
			return err
		}
	}
	return entries.Put(keyOf(run), append(checksum(encoded), encoded...))
}

func deleteRuns(tx *bbolt.Tx, runs []*pb.RunEntry) error {
	for _, run := range runs {
		if err := errors.Join(tx.Bucket(entriesBucket).Delete(keyOf(run)), tx.Bucket(reportsBucket).DeleteBucket(keyOf(run))); err != nil {
			return err
		}
	}
	return nil
}

// decodeEntry returns nil unless these are a sound entry and its key.
func decodeEntry(key, value []byte) *pb.RunEntry {
	if len(value) < crc32.Size || !bytes.HasPrefix(value, checksum(value[crc32.Size:])) {
		return nil
	}
	run := new(pb.RunEntry)
	if proto.Unmarshal(value[crc32.Size:], run) != nil || !bytes.Equal(key, keyOf(run)) {
		return nil
	}
	return run
}

// readEntries returns the index, if that and the reports are of the same runs.
func readEntries(tx *bbolt.Tx) (runs []*pb.RunEntry, err error) {
	entries, reports := tx.Bucket(entriesBucket), tx.Bucket(reportsBucket).Cursor()
	reportKey, _ := reports.First()
	var last uint64
	err = entries.ForEach(func(key, value []byte) error {
		run := decodeEntry(key, value)
		if run == nil || !bytes.Equal(key, reportKey) || reports.Bucket().Bucket(key) == nil {
			return damage(fmt.Sprintf("entry %d of its index cannot be read", len(runs)+1))
		}
		runs, last = append(runs, run), run.GetSequence()
		reportKey, _ = reports.Next()
		return nil
	})
	if err == nil && (reportKey != nil || last != entries.Sequence()) { // The newest run is never dropped.
		err = damage("its index is cut short")
	}
	return runs, err
}

func readReport(tx *bbolt.Tx, run *pb.RunEntry) (packed []byte, err error) {
	err = tx.Bucket(reportsBucket).Bucket(keyOf(run)).ForEach(func(_, chunk []byte) error {
		if len(chunk) > chunkSize {
			return damage("a part of a report is too long")
		}
		packed = append(packed, chunk...)
		return nil
	})
	return packed, err
}

func pack(report *pb.Report) ([]byte, error) {
	encoded, err := proto.Marshal(report)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	_, err = compressor.Write(encoded)
	err = errors.Join(err, compressor.Close())
	return packed.Bytes(), err
}

func unpack(packed []byte) (*pb.Report, error) {
	decompressor, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	encoded, err := io.ReadAll(decompressor)
	if err != nil {
		return nil, err
	}
	report := new(pb.Report)
	return report, proto.Unmarshal(encoded, report)
}
