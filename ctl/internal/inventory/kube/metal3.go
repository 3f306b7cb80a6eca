package kube

import (
	"cmp"
	"net"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// bareMetalHost also reads HardwareData, which has its host's name and the inspection's result.
func (r *reader) bareMetalHost(o object) error {
	hardware, state := hardwareOf(o), o.Get("status", "provisioning", "state")
	record, err := r.newRecord(o, r.distinctive(hardware.Get("hostname").Text()))
	if err != nil {
		return err
	}
	if o.Get("metadata", "deletionTimestamp").Present() || says(state, "deleting", "powering off before delete") {
		r.remark(o.Value, "%s %s is being deleted, so it is left out", o.kind, o.name())
		return nil
	}
	r.hostNames[o.name()] = record.Name
	consumer := o.Get("spec", "consumerRef")
	if name := consumer.Get("name").Text(); name != "" && says(consumer.Get("kind"), "Metal3Machine", "Machine") {
		addNames(record, name)
		r.hostNames[name] = record.Name
	}
	if says(state, "registering", "inspecting", "match profile", "preparing", "ready", "available", "provisioning") {
		record.State = pb.NodeState_NODE_STATE_CANDIDATE
	}
	if reason := fault(o.Get("status", "errorType"), o.Get("status", "errorMessage")); reason != "" {
		subject := "BareMetalHost has an error"
		if state.Text() != "" {
			subject = "BareMetalHost is in state " + state.Text()
		}
		record.Trouble = trouble(subject, reason)
	}

	// Inspection lists a card once for each of its addresses.
	for _, entry := range hardware.Get("nics").Items() {
		if r.shared[strings.ToLower(entry.Get("mac").Text())] {
			continue
		}
		if nic := nicOf(record, entry.Get("name").Text(), r.mac(entry.Get("mac"), record)); nic != nil {
			nic.Inspected = true
			nic.Boots = nic.Boots || isTrue(entry.Get("pxe"))
			nic.Addresses = appendNew(nic.Addresses, r.addresses(entry.Get("ip"), "an inspected address of "+record.Name)...)
		}
	}
	r.markBootCard(record, o.Get("spec", "bootMACAddress"))
	r.addHost(record)
	return nil
}

func hardwareOf(o object) yamlfile.Value {
	if o.is("HardwareData") {
		return o.Get("spec", "hardware")
	}
	return o.Get("status", "hardware")
}

func (r *reader) markBootCard(record *pb.NodeRecord, address yamlfile.Value) {
	if nic := nicOf(record, "", r.mac(address, record)); nic != nil {
		nic.Boots = true
	}
}

// nicOf finds or adds a record's card. It returns nil if there is neither a name nor a MAC.
// One MAC under two names is two interfaces, as a card and its VLAN are.
func nicOf(record *pb.NodeRecord, name, mac string) *pb.NicRecord {
	if name == "" && mac == "" {
		return nil
	}
	i := slices.IndexFunc(record.Nics, func(nic *pb.NicRecord) bool {
		if name != "" && nic.Name != "" {
			return nic.Name == name && (mac == "" || nic.Mac == "" || nic.Mac == mac)
		}
		return mac != "" && nic.Mac == mac
	})
	if i < 0 {
		i, record.Nics = len(record.Nics), append(record.Nics, &pb.NicRecord{})
	}
	nic := record.Nics[i]
	nic.Name, nic.Mac = cmp.Or(nic.Name, name), cmp.Or(nic.Mac, mac)
	return nic
}

// mac returns "" for an address that is absent, faulty or all zeros.
func (r *reader) mac(v yamlfile.Value, of *pb.NodeRecord) string {
	address, err := net.ParseMAC(v.Text())
	if err != nil && v.Text() != "" {
		r.remark(v, "a hardware address of %s is not a MAC address, so it is left out", cmp.Or(of.Name, "this host"))
	}
	if !slices.ContainsFunc(address, func(b byte) bool { return b != 0 }) {
		return ""
	}
	return address.String()
}
