package lab

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// RecordVariable names a folder in which to keep every report that a test reads, so that its
// diagnosis can be replayed without a lab.
const RecordVariable = "PROBEMESH_LAB_RECORD"

var (
	recordings   sync.Mutex
	recordedBy   = map[string]int{} // how many reports each test has read
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9]+`)
	// The guest cannot write to the machine, and prints its recordings.
	printedRecording = regexp.MustCompile(`(?m)^recording (\S+) (\S+)\r?\n`)
)

func record(test, report string) error {
	if os.Getenv(RecordVariable) == "" {
		return nil
	}
	recordings.Lock()
	defer recordings.Unlock()
	recordedBy[test]++
	name := fmt.Sprintf("%s-%d.json.gz", unsafeInName.ReplaceAllString(strings.TrimPrefix(test, "Test"), "-"), recordedBy[test])

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(report))
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	if os.Getenv(guestVariable) != "" {
		_, err := fmt.Printf("\nrecording %s %s\n", name, base64.StdEncoding.EncodeToString(packed.Bytes()))
		return err
	}
	return saveRecording(name, packed.Bytes())
}

func saveRecording(name string, packed []byte) error {
	return os.WriteFile(filepath.Join(os.Getenv(RecordVariable), name), packed, 0o600)
}

// takeRecordings saves those in a guest's output, and returns the rest of it.
func takeRecordings(output string) (string, error) {
	for _, found := range printedRecording.FindAllStringSubmatch(output, -1) {
		packed, err := base64.StdEncoding.DecodeString(found[2])
		if err := errors.Join(err, saveRecording(found[1], packed)); err != nil {
			return output, err
		}
	}
	return printedRecording.ReplaceAllString(output, ""), nil
}
