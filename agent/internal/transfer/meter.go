package transfer

import (
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// meter measures what can slow a transfer on a sound link, unseen by TCP: other traffic, and a processor that interrupts have filled.
type meter struct {
	cable    *pb.Link // nil if it is not known
	outgoing bool

	at         time.Time
	carried    uint64
	interrupts map[string]time.Duration // by processor
}

func startMeter(cable *pb.Link, outgoing bool) meter {
	m := meter{cable: cable, outgoing: outgoing, at: time.Now(), interrupts: interruptTimes()}
	if cable == nil {
		return m
	}
	if device, err := netlink.LinkByIndex(int(cable.GetIndex())); err == nil && device.Attrs().Statistics != nil {
		if m.carried = device.Attrs().Statistics.RxBytes; outgoing {
			m.carried = device.Attrs().Statistics.TxBytes
		}
	}
	return m
}

// stop takes the bytes of payload that the transfer had on this host.
func (m meter) stop(payload uint64) *pb.TransferEnd {
	now := startMeter(m.cable, m.outgoing)
	elapsed, busiest := now.at.Sub(m.at), time.Duration(0)
	for processor, before := range m.interrupts {
		busiest = max(busiest, now.interrupts[processor]-before)
	}
	end := &pb.TransferEnd{Interface: m.cable.GetName(), ProcessorPercent: percent(busiest, elapsed)}
	// Headers add less than an eighth.
	if own := m.carried + payload + payload/8; now.carried > own && m.carried > 0 {
		end.OtherBitsPerSecond = bitsPerSecond(now.carried-own, elapsed)
	}
	return end
}

// interruptTimes returns what each processor has spent in interrupts, where packets are received, or has lost to its hypervisor.
func interruptTimes() map[string]time.Duration {
	const tick, irqAt, stealAt = 10 * time.Millisecond, 6, 8
	text, _ := os.ReadFile("/proc/stat") // TCP's own counts stand without it.
	times := map[string]time.Duration{}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "cpu") {
			break
		}
		if fields := strings.Fields(line); fields[0] != "cpu" && len(fields) > stealAt {
			for _, field := range fields[irqAt : stealAt+1] {
				ticks, _ := strconv.ParseInt(field, 10, 64)
				times[fields[0]] += time.Duration(ticks) * tick
			}
		}
	}
	return times
}
