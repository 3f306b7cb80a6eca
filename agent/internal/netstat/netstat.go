// Package netstat reads the counters of the network namespace, under the names that nstat gives them.
package netstat

import (
	"os"
	"strconv"
	"strings"
)

// File is one of the kernel's lists of counters.
type File string

// The files.
const (
	IPv4     File = "/proc/net/snmp"
	IPv6     File = "/proc/net/snmp6"
	Extended File = "/proc/net/netstat"
	IPsec    File = "/proc/net/xfrm_stat"
)

// Read leaves out a file that the kernel lacks.
func Read(files ...File) map[string]uint64 {
	counters := map[string]uint64{}
	for _, file := range files {
		text, _ := os.ReadFile(string(file))
		parse(string(text), counters)
	}
	return counters
}

// parse knows both forms: a name and a number on each line, or a line of names above one of numbers.
func parse(text string, counters map[string]uint64) {
	var above []string
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch group, inRows := strings.CutSuffix(fields[0], ":"); {
		case !inRows:
			counters[fields[0]], _ = strconv.ParseUint(fields[1], 10, 64)
		case len(above) == len(fields) && above[0] == fields[0]:
			for i, name := range above[1:] {
				counters[group+name], _ = strconv.ParseUint(fields[i+1], 10, 64)
			}
			above = nil
		default:
			above = fields
		}
	}
}
