package host

import "testing"

func TestUnitOf(t *testing.T) {
	for cgroups, want := range map[string]string{
		"0::/system.slice/etcd.service":                                                  "etcd.service",
		"0::/system.slice/k3s.service/init":                                              "k3s.service",
		"0::/user.slice/user@1000.service/app.slice/web.service":                         "web.service",
		"0::/kubepods.slice/cri-containerd-1f.scope":                                     "cri-containerd-1f.scope",
		"4:cpu:/system.slice/a.service\n1:name=systemd:/system.slice/etcd.service\n0::/": "etcd.service",
		"0::/docker/1f": "",
		"":              "",
	} {
		if got := unitOf(cgroups); got != want {
			t.Errorf("%q: got %q, want %q", cgroups, got, want)
		}
	}
}
