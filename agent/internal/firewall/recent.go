package firewall

import (
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// recentFolder has a file for each list of the iptables match "recent", whichever backend made it.
const recentFolder = "/proc/thread-self/net/xt_recent/"

func recentLists() (names []string) {
	files, _ := os.ReadDir(recentFolder) // There is no folder without the module.
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}

// recentSources returns a list's sources of one IP version, with their hits within a window, or with
// zero, all of them. A list that cannot be read shows none.
func recentSources(name string, version rules.Family, window time.Duration) (sources []*pb.CountedSource) {
	list, err := os.ReadFile(recentFolder + name)
	if err != nil {
		return nil
	}
	clock, err := readKernelClock()
	if err != nil {
		return nil
	}
	for line := range strings.Lines(string(list)) {
		addr, stamps := parseRecent(line)
		if !addr.IsValid() || addr.Is4() != (version == rules.IPv4) {
			continue
		}
		source := &pb.CountedSource{Address: addr.String()}
		for _, stamp := range stamps {
			if age := clock.since(stamp); window == 0 || age <= window {
				source.Ages = append(source.Ages, durationpb.New(age))
			}
		}
		if len(source.GetAges()) > 0 {
			sources = append(sources, source)
		}
	}
	slices.SortFunc(sources, func(a, b *pb.CountedSource) int { return strings.Compare(a.GetAddress(), b.GetAddress()) })
	return sources
}

// parseRecent reads "src=192.0.2.2 ttl: 64 last_seen: 4295 oldest_pkt: 2 4290, 4295". It returns the
// times of the hits, in ticks of the kernel's clock, oldest first.
func parseRecent(line string) (addr netip.Addr, stamps []uint64) {
	const firstStamp = 7
	fields := strings.Fields(line)
	if len(fields) < firstStamp {
		return addr, nil
	}
	addr, _ = netip.ParseAddr(strings.TrimPrefix(fields[0], "src="))
	for _, field := range fields[firstStamp:] {
		if stamp, err := strconv.ParseUint(strings.TrimSuffix(field, ","), 10, 64); err == nil {
			stamps = append(stamps, stamp)
		}
	}
	slices.Sort(stamps)
	return addr, stamps
}

// kernelClock is a reading of the kernel's jiffies, which do not start at zero.
type kernelClock struct{ now, tick time.Duration }

// readKernelClock needs no privilege: times(2) gives the jiffies in hundredths of a second, and the
// resolution of a coarse clock is the length of one.
func readKernelClock() (kernelClock, error) {
	var tick unix.Timespec
	if err := unix.ClockGetres(unix.CLOCK_MONOTONIC_COARSE, &tick); err != nil {
		return kernelClock{}, err
	}
	hundredths, err := unix.Times(&unix.Tms{})
	return kernelClock{now: time.Duration(hundredths) * 10 * time.Millisecond, tick: time.Duration(tick.Nano())}, err
}

func (c kernelClock) since(stamp uint64) time.Duration {
	return max(0, c.now-time.Duration(stamp)*c.tick)
}
