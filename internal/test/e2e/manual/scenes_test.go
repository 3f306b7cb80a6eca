package manual

import (
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// scene is the network that a page's examples speak of.
type scene struct {
	build func(*site)
	// before has what happens to the network ahead of the first command that contains each text.
	before map[string]func(*site)
}

var scenes = map[string]scene{
	"README.md": {build: func(s *site) {
		threeHostsWithSSH(s)
		s.addCluster(11, 12)
	}},
	"docs/join.md": {
		build: func(s *site) {
			lab.Need(s.t, "nft")
			threeHostsWithSSH(s)
			s.host("cp1").Nft("table inet filter {\nchain input {\ntype filter hook input priority 0\nip saddr 192.0.2.3 udp dport 8472 drop\n}\n}")
		},
		before: map[string]func(*site){
			"-f join.yaml": func(s *site) {
				s.serveEndpoints()
				s.setHosts(s.host("w2"), "192.0.2.2 api.example.com\n192.0.2.200 registry.example.com")
			},
			"probe w2 cp1": func(s *site) { s.host("cp1").Port("eth0").FromHost().Drop(lab.TCPReply(6443)) },
		},
	},
	"docs/pods.md": {build: func(s *site) {
		s.addCluster(1, 2, 3)
		s.Node(2).Sysctl("net.ipv4.ip_forward", "0")
	}},
	"docs/ci.md": {build: func(s *site) {
		lab.Need(s.t, "jq", "ansible-playbook")
		s.addHosts("cp1", "w1")
		s.serveSSH()
		s.export("GITHUB_STEP_SUMMARY=summary.md ANSIBLE_REMOTE_TEMP=" + s.Dir)
	}},
	"docs/deploy.md": {build: func(s *site) {
		s.addHosts("cp1", "w1", "w2")
		s.removeTokens()
	}},
	"docs/watch.md": {
		build: func(s *site) {
			lab.Need(s.t, "curl", "promtool")
			s.addHosts("cp1", "w1", "w2")
			s.startMesh()
			s.copy("deploy/prometheus/alerts.yaml")
			s.write("probemesh.password", "a password of the example")
		},
		before: map[string]func(*site){"runs --changes": func(s *site) {
			s.host("w1").SetRoute(lab.Route{To: lab.Mgmt(3) + "/32", Type: unix.RTN_BLACKHOLE})
			s.daemons[s.Operator.Name].Signal(unix.SIGHUP) // It checks at once.
			s.awaitMetric(`probemesh_check_result{result="fail"} 1`)
		}},
	},
	"docs/usage.md": {build: func(s *site) {
		s.addHosts("cp1", "w1")
		s.serveSSH()
	}},
	"docs/inventories.md": {build: func(s *site) {
		lab.Need(s.t, "ansible-inventory")
		s.addHosts("cp1", "w1", "w2")
	}},
	"docs/spec.md":     {build: (*site).serveEndpoints},
	"docs/profiles.md": {build: func(*site) {}},
	generatedCommands: {
		build: func(s *site) {
			s.addHosts("cp1", "w1", "cp2", "w2")
			s.serveSSH()
			s.addCluster(11, 12)
			for i, host := range s.hosts {
				host.Plug("eth1", s.Data, lab.Data(i+1)+"/24")
				host.SetEtc("hosts", "127.0.0.1 localhost", lab.Mgmt(1)+" cp1")
			}
			s.write("new.ini", "[new_nodes]\nw2 ansible_host="+lab.Mgmt(4)+"\n")
			writeSpec(s)
			s.removeTokens()
		},
		before: map[string]func(*site){
			"nodes --expect-nodes 4": (*site).startMesh,
			"runs --server":          storeTwoRuns,
			"forget w3 w4":           crashTwoMoreAgents,
			"--spec probemesh.yaml":  writeSpec, // An example has put a profile there.
		},
	},
}

func threeHostsWithSSH(s *site) {
	s.addHosts("cp1", "w1", "w2")
	s.serveSSH()
}

func writeSpec(s *site) {
	s.write("probemesh.yaml", "version: 1\nrules: [{from: all, to: all, ports: [6443]}]\n")
}

func storeTwoRuns(s *site) {
	s.daemons[s.Operator.Name] = s.Operator.StartServer()
	s.export("PROBEMESH_MESH= PROBEMESH_SERVER=" + serverAddress)
	for range 2 {
		s.Operator.Ctl("--server", serverAddress).Run("matrix").WantStatus(0)
	}
}

func crashTwoMoreAgents(s *site) {
	var agents []*lab.Process
	for i, name := range []string{"w3", "w4"} {
		host := s.NewHost(name)
		host.Plug("eth0", s.Mgmt, lab.Mgmt(5+i)+"/24")
		agents = append(agents, host.StartAgent())
	}
	s.Ctl().AwaitNodes(len(s.hosts) + len(agents))
	for _, agent := range agents {
		agent.Kill()
	}
}
