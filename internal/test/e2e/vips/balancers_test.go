package vips

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// startHAProxy balances a port over 6443 of some addresses. settings are lines of its proxy.
func startHAProxy(l *lab.Lab, h *lab.Host, port uint16, settings string, backends ...string) *lab.Process {
	config := fmt.Sprintf("global\nmaxconn 100\nnbthread 1\ndefaults\nretries 0\ntimeout connect 500ms\ntimeout client 30s\ntimeout server 30s\n"+
		"listen api\nbind :::%d v4v6\n%s\n", port, settings)
	for i, address := range backends {
		config += fmt.Sprintf("server s%d %s:6443\n", i+1, address)
	}
	proxy := h.Start("haproxy", "-db", "-f", l.WriteFile(h.Name+".cfg", config))
	l.Await("haproxy to listen", func() bool { return h.Listening("tcp", port) })
	return proxy
}

var (
	three    = []string{lab.Data(1), lab.Data(2), lab.Data(3)}
	serving  = "networks: [" + lab.DataNetwork + "]\nrules: [{from: n4, to: [n1, n2, n3], ports: [6443], expect: serving}]"
	verified = "endpoints: [{from: n4, url: 'https://" + vip + ":6443/readyz', ca: ca.pem}]"
	fromAll  = "endpoints: ['https://" + vip + ":6443/readyz']"
)

// cluster is n1 to n3 with one certificate, and n4.
type cluster struct {
	*lab.Lab
	authority
	backends []*backend
	lb       *lab.Host
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	lab.Need(t, "haproxy")
	l := lab.NewPlain(t, 4)
	c := &cluster{Lab: l, authority: newAuthority(l), lb: outsider(l, "lb", vip+"/24")}
	shared := c.issue(vip)
	for k := 1; k <= 3; k++ {
		c.backends = append(c.backends, serve(t, l.Node(k), shared))
	}
	return c
}

func TestARunMeetsEachBackendAndMarksNoneDown(t *testing.T) {
	c := newCluster(t)
	// One error on any connection would take a server out.
	proxy := startHAProxy(c.Lab, c.lb, 6443, "default-server check inter 1h observe layer4 error-limit 1 on-error mark-down", three...)
	connections := c.lb.Firewall(lab.Input).Count(lab.SYN, lab.TCP(6443))
	ctl := c.StartMesh()

	wantNote(t, check(c.Lab, ctl, serving, verified).WantPass(), "n1 got 4, n2 got 4 and n3 got 4")
	check(c.Lab, ctl, declared, fromAll, "profiles: [keepalived]").WantPass()
	check(c.Lab, ctl, "balancers: ["+vip+"]", "endpoints: ['tls://"+vip+":6443', 'tcp://"+vip+":6443']").WantPass()
	if most := (1 + 16) + (4 + 16) + (8 + 16); connections.Packets() > most {
		t.Errorf("the balancer got %d connections, want at most %d", connections.Packets(), most)
	}
	if strings.Contains(proxy.Log(), "DOWN") {
		t.Errorf("a backend was marked down:\n%s", proxy.Log())
	}
}

func TestOneFaultyBackend(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		plant func(*cluster)
		want  lab.Finding
	}{
		"dead":       {func(c *cluster) { c.backends[2].server.Close() }, lab.Finding{Code: "service-absent", Text: "refuses its connections"}},
		"not ready":  {func(c *cluster) { c.backends[2].status.Store(500) }, lab.Finding{Code: "service-absent", Text: "HTTP status 500"}},
		"stalled":    {func(c *cluster) { c.backends[2].status.Store(0) }, lab.Finding{Code: "service-stalled", Text: "does not answer"}},
		"certified":  {func(c *cluster) { c.backends[2].certificate.Store(c.issue(lab.Data(9))) }, lab.Finding{Code: "tls-invalid", Text: "other names"}},
		"walled off": {func(c *cluster) { c.Node(3).Firewall(lab.Input).Drop(lab.From(vip)) }, lab.Finding{Code: "firewall-block", Text: "chain input"}},
		"cut off":    {func(c *cluster) { c.lb.Firewall(lab.Output).Drop(lab.To(lab.Data(3))) }, lab.Finding{Code: "service-absent", Text: "none reaches n3"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			startHAProxy(c.Lab, c.lb, 6443, "", three...)
			fault.plant(c)
			ctl := c.StartMesh()
			fault.want.Node = "n3"
			wantSaid(t, check(c.Lab, ctl, verified).WantErrors(fault.want).WantPaths(lab.Paths{Failed: 1}), vip)
			// Other callers, and another turn of the balancer's, change nothing.
			check(c.Lab, ctl, strings.Replace(verified, "from: n4", "from: all", 1)).WantErrors(fault.want).WantPaths(lab.Paths{Failed: 4})
		})
	}
}

func TestABackendThatARuleHasFoundDeadIsOneFinding(t *testing.T) {
	c := newCluster(t)
	startHAProxy(c.Lab, c.lb, 6443, "", three...)
	c.backends[2].server.Close()
	wantSaid(t, check(c.Lab, c.StartMesh(), serving, verified).WantErrors(lab.Finding{Code: "service-absent", Node: "n3"}), "a backend of "+vip)
}

func TestABackendIsMissing(t *testing.T) {
	c := newCluster(t)
	proxy := startHAProxy(c.Lab, c.lb, 6443, "", three[:2]...)
	ctl := c.StartMesh()
	check(c.Lab, ctl, serving, verified).WantErrors(lab.Finding{Code: "service-absent", Node: "n3", Text: "sends no request to n3"})
	wantNote(t, check(c.Lab, ctl, verified).WantPass(), "None came to n3")

	// Health checks hide a backend that is walled off.
	proxy.Stop()
	wall := c.Node(3).Firewall(lab.Input).Drop(lab.From(vip))
	proxy = startHAProxy(c.Lab, c.lb, 6443, "default-server check fall 1", three...)
	proxy.AwaitLog("s3 is DOWN")
	check(c.Lab, ctl, serving, verified).WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Text: vip})

	proxy.Stop()
	wall.Remove()
	startHAProxy(c.Lab, c.lb, 6443, "balance source", three...)
	check(c.Lab, ctl, serving, verified).WantPass()
}

func TestABalancerOnANode(t *testing.T) {
	lab.Need(t, "haproxy")
	l := lab.NewPlain(t, 3)
	l.Node(1).Link("eth0").AddAddress(vip + "/32")
	backends := []*backend{serve(t, l.Node(1), nil), serve(t, l.Node(2), nil), serve(t, l.Node(3), nil)}
	startHAProxy(l, l.Node(1), 8443, "mode http\noption forwardfor", three...)
	ctl, endpoint := l.StartMesh(), "endpoints: ['http://"+vip+":8443/readyz']"
	wantNote(t, check(l, ctl, declared, endpoint).WantPass(), "n1 got 4, n2 got 4 and n3 got 4")

	backends[0].status.Store(http.StatusServiceUnavailable)
	backends[2].server.Close()
	check(l, ctl, declared, endpoint).WantErrors(
		lab.Finding{Code: "service-absent", Node: "n1", Port: "6443/tcp", Text: "status 503"},
		lab.Finding{Code: "service-absent", Node: "n3", Text: "refuses"})
}

func TestBackendsThatAreNoNodes(t *testing.T) {
	lab.Need(t, "haproxy")
	l := lab.NewPlain(t, 3)
	for k := 11; k <= 12; k++ {
		serve(t, outsider(l, fmt.Sprint("web", k), lab.Data(k)+"/24"), nil)
	}
	outsider(l, "web13", lab.Data(13)+"/24")
	startHAProxy(l, outsider(l, "lb", vip+"/24"), 80, "", lab.Data(11), lab.Data(12), lab.Data(13))
	report := check(l, l.StartMesh(), "endpoints: ['http://"+vip+"']").
		WantErrors(lab.Finding{Code: "service-stalled", Text: "fails 4 of 12 requests"}).WantPaths(lab.Paths{Failed: 3})
	if f := report.GetFindings()[0]; f.GetNode() != "" || len(f.GetPeers()) > 0 {
		t.Errorf("a caller is blamed:\n%s", report)
	}
}

func TestTheCertificateTellsTheBackend(t *testing.T) {
	c := newCluster(t)
	for k := 1; k <= 3; k++ {
		c.Node(k).Withhold(lab.NetRaw)
		c.backends[k-1].certificate.Store(c.issue(vip, lab.Data(k)))
	}
	c.backends[1].certificate.Store(c.issue(lab.Data(2)))
	startHAProxy(c.Lab, c.lb, 6443, "", three...)
	ctl := c.StartMesh()
	check(c.Lab, ctl, verified).WantErrors(lab.Finding{Code: "tls-invalid", Node: "n2", Text: "known by the names in its certificate"})
	check(c.Lab, ctl, fromAll).WantPass().WantWarnings(lab.Finding{Code: "tls-invalid", Node: "n2", Text: "is not for " + vip})

	inventory := c.joinConfiguration()
	c.backends[0].status.Store(http.StatusInternalServerError)
	c.backends[2].status.Store(http.StatusUnauthorized)
	ctl.Report("check", "-i", inventory, "--port", "7000").
		WantErrors(lab.Finding{Code: "tls-invalid", Node: "n2"}, lab.Finding{Code: "service-absent", Node: "n1", Text: "status 500"})
}

// joinConfiguration writes an inventory that has the balancer as the API of a cluster that is up.
func (c *cluster) joinConfiguration() string {
	return c.WriteFile("join.yaml", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\n"+
		"discovery: {bootstrapToken: {apiServerEndpoint: '"+vip+":6443'}}\n")
}

func TestTheAPIsCertificatesExpire(t *testing.T) {
	c := newCluster(t)
	startHAProxy(c.Lab, c.lb, 6443, "", three...)
	ctl, flags := c.StartMesh(), []string{"-i", c.joinConfiguration(), "--port", "7000"}
	// As on OpenShift, none is for the address.
	for _, b := range c.backends {
		b.certificate.Store(c.issue(lab.Data(9)))
	}
	ctl.Report("check", flags...).WantPass()

	c.backends[1].certificate.Store(c.issueExpired(lab.Data(9)))
	ctl.Report("check", flags...).WantErrors(lab.Finding{Code: "tls-invalid", Node: "n2", Text: "has expired"})

	for _, b := range c.backends {
		b.certificate.Store(c.issueExpired(vip))
	}
	ctl.Report("check", flags...).WantErrors(lab.Finding{Code: "tls-invalid", Text: "the API " + vip + ":6443 has expired"})
}

func TestEachBackendMustReachItself(t *testing.T) {
	lab.Need(t, "nft")
	l := lab.NewPlain(t, 3)
	lb := l.NewRouter("lb")
	lb.Plug("eth0", l.Data, vip+"/24")
	for _, n := range l.Nodes() {
		serve(t, n, nil)
	}
	// Each first request goes to the next node, and the source is kept only where that does harm.
	lb.Nft(fmt.Sprintf(`table ip nat {
		chain in { type nat hook prerouting priority -100
			ip saddr %[1]s tcp dport 6443 dnat to numgen inc mod 3 map { 0: %[2]s, 1: %[3]s, 2: %[1]s }
			ip saddr %[2]s tcp dport 6443 dnat to numgen inc mod 3 map { 0: %[3]s, 1: %[1]s, 2: %[2]s }
			ip saddr %[3]s tcp dport 6443 dnat to numgen inc mod 3 map { 0: %[1]s, 1: %[2]s, 2: %[3]s }
		}
		chain out { type nat hook postrouting priority 100; }
	}`, three[0], three[1], three[2]))
	lb.Sysctl("net.ipv4.conf.all.send_redirects", "0")
	lb.Sysctl("net.ipv4.conf.eth0.send_redirects", "0")
	for _, n := range l.Nodes() { // The answers go back through the balancer.
		n.Must("ip", "rule", "add", "ipproto", "tcp", "sport", "6443", "table", "7")
		n.SetRoute(lab.Route{To: lab.DataNetwork, Via: vip, Table: 7})
	}
	ctl, endpoint := l.StartMesh(), "endpoints: ['http://"+vip+":6443']"
	check(l, ctl, endpoint).WantErrors(lab.Finding{Code: "network-block", Text: "from n1, n2 and n3 back to the caller"})

	lb.Nft("add rule ip nat out meta l4proto tcp masquerade")
	check(l, ctl, endpoint).WantPass()
}

func TestABalancerWithSeveralAddresses(t *testing.T) {
	c := newCluster(t)
	c.DualStack(1, 2, 3, 4)
	c.lb.Link("eth0").AddAddress(lab.Data(101)+"/24", vip6+"/64")
	startHAProxy(c.Lab, c.lb, 6443, "", "["+lab.Data6(1)+"]", "["+lab.Data6(2)+"]", "["+lab.Data6(3)+"]")
	for _, n := range c.Nodes() {
		n.SetEtc("hosts", vip+" api", lab.Data(101)+" api", vip6+" api")
	}
	ctl, endpoint := c.StartMesh(), "endpoints: ['https://api:6443']"
	check(c.Lab, ctl, serving, endpoint).WantPass()
	c.backends[0].status.Store(http.StatusInternalServerError)
	check(c.Lab, ctl, serving, endpoint).WantErrors(lab.Finding{Code: "service-absent", Node: "n1"})
}

func TestStatuses(t *testing.T) {
	l := lab.NewPlain(t, 2)
	api := serve(t, outsider(l, "api", vip+"/24"), nil)
	ctl := l.StartMesh()
	for _, c := range []struct {
		answer     int32
		key, fault string
	}{
		{answer: 401}, {answer: 403}, {answer: 404},
		{answer: 503, fault: "is not serving: it answers with HTTP status 503"},
		{answer: 503, key: ", status: 503"},
		{answer: 403, key: ", status: [200, 401]", fault: "status 403, not 200 or 401"},
	} {
		api.status.Store(c.answer)
		if report := check(l, ctl, "endpoints: [{url: 'http://"+vip+":6443/readyz'"+c.key+"}]"); c.fault == "" {
			report.WantPass()
		} else {
			report.WantErrors(lab.Finding{Code: "service-absent", Text: c.fault})
		}
	}
}
