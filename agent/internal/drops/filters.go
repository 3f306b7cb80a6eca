package drops

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// mostFilters bounds what is told of one hook. An offloading switch has thousands.
const mostFilters = 16

// Filters returns the tc filters and BPF programs on some devices. What cannot be read is left out.
func Filters(links []*pb.Link) (filters []*pb.DeviceFilter) {
	for _, described := range links {
		device, err := netlink.LinkByIndex(int(described.GetIndex()))
		if err != nil {
			continue
		}
		add := func(hook pb.DeviceHook, found []*pb.DeviceFilter) {
			for _, filter := range each.AtMost(mostFilters, found) {
				filter.Interface, filter.Hook = described.GetName(), hook
				filters = append(filters, filter)
			}
		}
		if xdp := device.Attrs().Xdp; xdp != nil && xdp.Attached {
			add(pb.DeviceHook_DEVICE_HOOK_XDP, []*pb.DeviceFilter{{Program: xdp.ProgId, Generic: xdp.AttachMode == nl.XDP_ATTACHED_SKB}})
		}
		add(pb.DeviceHook_DEVICE_HOOK_INGRESS, tcxPrograms(device, ebpf.AttachTCXIngress))
		add(pb.DeviceHook_DEVICE_HOOK_EGRESS, tcxPrograms(device, ebpf.AttachTCXEgress))
		if qdisc := filterQdisc(device); qdisc != nil {
			add(pb.DeviceHook_DEVICE_HOOK_INGRESS, tcFilters(device, netlink.HANDLE_MIN_INGRESS))
			if qdisc.Type() == "clsact" { // The other kind would list its ingress filters again.
				add(pb.DeviceHook_DEVICE_HOOK_EGRESS, tcFilters(device, netlink.HANDLE_MIN_EGRESS))
			}
		}
	}
	return filters
}

// filterQdisc returns a device's clsact or ingress qdisc, or nil.
func filterQdisc(device netlink.Link) netlink.Qdisc {
	qdiscs, _ := netlink.QdiscList(device)
	if i := slices.IndexFunc(qdiscs, func(q netlink.Qdisc) bool { return q.Attrs().Parent == netlink.HANDLE_INGRESS }); i >= 0 {
		return qdiscs[i]
	}
	return nil
}

// tcxPrograms gives only IDs: a program's name takes CAP_SYS_ADMIN.
func tcxPrograms(device netlink.Link, hook ebpf.AttachType) []*pb.DeviceFilter {
	attached, err := link.QueryPrograms(link.QueryOptions{Target: device.Attrs().Index, Attach: hook})
	if err != nil { // tcx came with Linux 6.6.
		return nil
	}
	return each.Map(attached.Programs, func(p link.AttachedProgram) *pb.DeviceFilter { return &pb.DeviceFilter{Program: uint32(p.ID)} })
}

func tcFilters(device netlink.Link, parent uint32) []*pb.DeviceFilter {
	listed, _ := netlink.FilterList(device, parent)
	return each.Map(listed, func(filter netlink.Filter) *pb.DeviceFilter {
		described := &pb.DeviceFilter{Classifier: words.Clean(filter.Type()), Preference: uint32(filter.Attrs().Priority)}
		if program, isBPF := filter.(*netlink.BpfFilter); isBPF {
			described.Name, described.Program = words.Clean(program.Name), uint32(program.Id)
		}
		return described
	})
}
