// Package linkpartner remembers what switches say of their own accord: who they are, by LLDP, and
// whether they expect a bond, by LACP. They speak about twice a minute, so a run cannot wait for it.
package linkpartner

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const (
	rescanEvery = 30 * time.Second
	// lacpMemory is LACP's own long timeout.
	lacpMemory = 90 * time.Second
)

var groups = []wire.MAC{{0x01, 0x80, 0xc2, 0, 0, 0x0e}, {0x01, 0x80, 0xc2, 0, 0, 0x02}}

// Listener listens on the host's cabled devices. Its zero value is ready to use.
type Listener struct {
	mu       sync.Mutex
	switches map[int]remembered[*pb.SwitchPort]
	lacp     map[int]remembered[string]
}

type remembered[T any] struct {
	value T
	until time.Time
}

// Run listens until ctx ends, following devices as they come and go.
func (l *Listener) Run(ctx context.Context, log *slog.Logger) {
	var tapped []int
	stop := func() {}
	defer func() { stop() }()
	for {
		if devices := cabledDevices(); !slices.Equal(devices, tapped) {
			stop()
			stop, tapped = func() {}, devices
			if listening, err := l.open(devices); err != nil {
				log.Debug("not listening for LLDP and LACP", "error", err)
			} else {
				stop = listening.Close
			}
		}
		select {
		case <-time.After(rescanEvery):
		case <-ctx.Done():
			return
		}
	}
}

func cabledDevices() []int {
	links, _ := host.Links() // The next scan tries again.
	described := topology.NewHost(&pb.Host{Links: links})
	var devices []int
	for _, link := range links {
		if described.IsCabled(link) {
			devices = append(devices, int(link.GetIndex()))
		}
	}
	return devices
}

func (l *Listener) open(devices []int) (*tap.Tap, error) {
	config := tap.Config{Handle: l.hear}
	for _, device := range devices {
		config.Points = append(config.Points, tap.Device(device, wire.EtherTypeFilter(unix.ETH_P_LLDP, unix.ETH_P_SLOW), groups...).Incoming())
	}
	return tap.Open(config)
}

func (l *Listener) hear(packet tap.Packet) {
	if packet.Outgoing {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.switches == nil {
		l.switches, l.lacp = map[int]remembered[*pb.SwitchPort]{}, map[int]remembered[string]{}
	}
	if packet.EtherType == unix.ETH_P_SLOW {
		if system, ok := parseLACP(packet.Data); ok {
			l.lacp[packet.Device] = remembered[string]{system.String(), time.Now().Add(lacpMemory)}
		}
	} else if port, lifetime, ok := parseLLDP(packet.Data); ok {
		l.switches[packet.Device] = remembered[*pb.SwitchPort]{port, time.Now().Add(lifetime)}
	}
}

// Annotate adds what has been heard to links. A link without carrier keeps its last switch port:
// that is when the operator wants it most.
func (l *Listener) Annotate(links []*pb.Link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, link := range links {
		device := int(link.GetIndex())
		if heard := l.switches[device]; now.Before(heard.until) || !link.GetCarrier() {
			link.SwitchPort = heard.value
		}
		if heard := l.lacp[device]; now.Before(heard.until) {
			link.LacpHeardFrom = heard.value
		}
	}
}
