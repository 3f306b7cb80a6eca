package drops

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// kernelTypes returns the BTF of a made-up kernel, as the library writes it. change may alter its types.
func kernelTypes(t testing.TB, change func(skb *btf.Struct, reasons *btf.Enum)) []byte {
	t.Helper()
	number := func(size uint32) btf.Type { return &btf.Int{Name: "number", Size: size} }
	pointer := &btf.Pointer{Target: &btf.Void{}}
	at := func(offset btf.Bits, name string, of btf.Type) btf.Member {
		return btf.Member{Name: name, Type: of, Offset: 8 * offset}
	}
	record := func(name string, members ...btf.Member) *btf.Struct {
		return &btf.Struct{Name: name, Size: 256, Members: members}
	}
	skb := record("sk_buff",
		at(8, "", &btf.Union{Size: 256, Members: []btf.Member{at(0, "", record("", at(16, "dev", pointer)))}}),
		at(88, "_skb_refdst", number(8)), at(180, "network_header", &btf.Volatile{Type: number(2)}),
		at(184, "tail", &btf.Typedef{Name: "sk_buff_data_t", Type: number(4)}), at(192, "head", pointer))
	reasons := &btf.Enum{Name: "skb_drop_reason", Size: 4, Values: []btf.EnumValue{{Name: "SKB_DROP_REASON_TC_INGRESS", Value: 77}}}
	change(skb, reasons)
	builder, err := btf.NewBuilder([]btf.Type{
		&btf.Array{Index: number(4), Type: number(1), Nelems: 3}, skb, reasons, record("dst_entry", at(0, "dev", pointer)),
		record("net_device", at(4, "ifindex", number(4)), at(16, "xdp_prog", pointer), at(32, "nd_net", record("", at(0, "net", pointer)))),
		record("net", at(120, "ns", record("ns_common", at(16, "inum", number(4))))),
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	raw, err := builder.Marshal(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func unchanged(*btf.Struct, *btf.Enum) {}

func TestLayoutFollowsTheKernel(t *testing.T) {
	l, err := readLayout(kernelTypes(t, unchanged))
	if err != nil || l.skbDevice != 24 || l.skbTail != 184 || l.skbNetworkHeader != 180 || l.namespaceInode != 136 || l.reasons[77] != "TC_INGRESS" {
		t.Errorf("got %+v, %v", l, err)
	}
}

func TestKernelThatCannotBeAsked(t *testing.T) {
	whole := kernelTypes(t, unchanged)
	for want, raw := range map[string][]byte{
		"Linux 5.17":      kernelTypes(t, func(_ *btf.Struct, reasons *btf.Enum) { reasons.Name = "other" }),
		"no sk_buff.head": kernelTypes(t, func(skb *btf.Struct, _ *btf.Enum) { skb.Members[4].Name = "renamed" }),
		"no sk_buff.tail": kernelTypes(t, func(skb *btf.Struct, _ *btf.Enum) { skb.Members[3].Type = &btf.Pointer{Target: &btf.Void{}} }),
		"network_header":  kernelTypes(t, func(skb *btf.Struct, _ *btf.Enum) { skb.Members[2].BitfieldSize = 9 }),
		"cannot read":     whole[:len(whole)/3],
		"of a form":       nil,
	} {
		if _, err := readLayout(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestThisKernelsTypesAsTheLibraryReadsThem(t *testing.T) {
	raw, err := os.ReadFile(typesFile)
	if err != nil {
		t.Skip(err)
	}
	l, err := readLayout(raw)
	if errors.Is(err, errNoReasons) {
		t.Skip(err)
	}
	spec, specErr := btf.LoadKernelSpec()
	var skb *btf.Struct
	if err := errors.Join(err, specErr); err != nil || spec.TypeByName("sk_buff", &skb) != nil {
		t.Fatal(err)
	}
	offsets := map[string]int32{}
	for _, member := range skb.Members {
		offsets[member.Name] = int32(member.Offset.Bytes())
	}
	if l.skbHead != offsets["head"] || l.skbTail != offsets["tail"] {
		t.Errorf("got %+v, want the offsets of %v", l, offsets)
	}
}

func FuzzLayout(f *testing.F) {
	f.Add(kernelTypes(f, unchanged))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if l, err := readLayout(raw); err == nil && l.reasons == nil {
			t.Error("a layout has no reasons")
		}
	})
}
