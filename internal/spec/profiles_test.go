package spec

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func included(t rapid.TB, profiles ...string) *pb.Spec {
	t.Helper()
	s := new(pb.Spec)
	if err := Include(s, profiles...); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestEveryProfileIsDescribedAndCited(t *testing.T) {
	for _, name := range ProfileNames() {
		profile := must(LookupProfile(name))
		if profile.Description == "" || len(profile.Sources) == 0 {
			t.Errorf("%s lacks a description or a source", name)
		}
		own := profile.doc.spec
		if !proto.Equal(own, &pb.Spec{Roles: own.GetRoles(), Rules: own.GetRules(), Limits: own.GetLimits()}) {
			t.Errorf("%s has a section that Include leaves out", name)
		}
	}
}

// A role that is misspelt, or that no node needs to have, would let a rule check nothing in silence.
func TestEveryRuleOfAProfileHasNodesToSelect(t *testing.T) {
	for _, name := range ProfileNames() {
		s := included(t, name)
		sure := map[string]bool{"all": true, "candidate": true, "joined": true, "declared": true}
		for _, role := range s.GetRoles() {
			sure[role.GetName()] = role.GetRequired() || slices.ContainsFunc(role.GetOtherwise(), func(r string) bool { return sure[r] })
		}
		selects := func(selector string) bool {
			return !slices.ContainsFunc(strings.Split(selector, "+"), func(term string) bool { return !sure[term] })
		}
		if len(s.GetRules()) == 0 {
			t.Errorf("%s has no rule", name)
		}
		for _, rule := range s.GetRules() {
			if !slices.ContainsFunc(rule.GetFrom(), selects) || !slices.ContainsFunc(rule.GetTo(), selects) || rule.GetPurpose() == "" {
				t.Errorf("%s: %v lacks a purpose, or a role under roles", name, rule)
			}
		}
	}
}

func TestProfilesAskServingOnlyOfNamedPortsOnJoinedNodes(t *testing.T) {
	for _, rule := range included(t, ProfileNames()...).GetRules() {
		if rule.GetExpect() != pb.Expectation_EXPECTATION_SERVING {
			continue
		}
		if slices.ContainsFunc(rule.GetTo(), func(to string) bool { return !strings.HasPrefix(to, "joined") }) ||
			slices.ContainsFunc(must(port.ParseAll(rule.GetPorts())), func(r port.Range) bool { return r.Len() > 1 }) {
			t.Errorf("a sound cluster may fail %v", rule)
		}
	}
}

func TestOpenShiftAsksNothingOfTheConfigServerFromJoinedNodes(t *testing.T) {
	strongest := map[string]pb.Expectation{}
	for _, rule := range included(t, "openshift").GetRules() {
		if slices.Contains(rule.GetPorts(), "22623/tcp") {
			from := strings.Join(rule.GetFrom(), ",")
			strongest[from] = max(strongest[from], rule.GetExpect())
		}
	}
	if len(strongest) != 2 || strongest["joined"] != pb.Expectation_EXPECTATION_EITHER ||
		strongest["candidate"] != pb.Expectation_EXPECTATION_SERVING {
		t.Errorf("22623 is asked as %v", strongest)
	}
}

func TestProfilesIncludeProfiles(t *testing.T) {
	s := included(t, "K3s", "flannel")
	if want := []string{"k3s", "k3s-base", "flannel"}; !slices.Equal(s.GetProfiles(), want) {
		t.Errorf("got %q, want %q", s.GetProfiles(), want)
	}
	if last := s.GetRules()[len(s.GetRules())-1]; last.GetOrigin() != "profile flannel" || !last.GetFromProfile() {
		t.Errorf("the last rule is %v", last)
	}
}

func TestIncludingAgainChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.SampledFrom(ProfileNames()), 1, 3).Draw(t, "names")
		once := included(t, names...)
		if twice := included(t, slices.Concat(names, once.GetProfiles())...); !proto.Equal(once, twice) {
			t.Errorf("got %v, want %v", twice, once)
		}
	})
}

func TestAProfileSetsOnlyTheLimitsThatTheSpecLeaves(t *testing.T) {
	for limits, want := range map[string]time.Duration{"{loss: 0}": 100 * time.Millisecond, "{loss: 0, latency: 1s}": time.Second} {
		got := must(loadText("version: 1\nprofiles: etcd\nlimits: " + limits)).GetLimits()
		if got.GetLatency().AsDuration() != want || got.Loss == nil {
			t.Errorf("%s: got %v, want a latency of %v and the loss kept", limits, got, want)
		}
	}
}

func TestAPlugInIsAsItsPlatformSetsItUp(t *testing.T) {
	for names, want := range map[string][]string{
		"kubeadm,calico":        {"179/tcp", "ipip"},
		"kubespray,calico":      {"4789/vxlan"},
		"calico,kubespray":      {"4789/vxlan"},
		"kubespray,calico-ipip": {"179/tcp", "ipip"},
		"kubespray,flannel":     {"8472/vxlan"},
		"rke2-base,flannel":     {"4789/vxlan"},
		"rke2-base,calico":      {"4789/vxlan", "5473/tcp"},
		"talos-base,flannel":    {"4789/vxlan"},
		"k0s":                   {"179/tcp"},
	} {
		var got []string
		for _, rule := range included(t, strings.Split(names, ",")...).GetRules() {
			if slices.Contains([]string{"Calico", "Flannel", "kube-router"}, strings.Fields(rule.GetPurpose())[0]) {
				got = append(got, rule.GetPorts()...)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", names, got, want)
		}
	}
}
