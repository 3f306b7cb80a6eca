package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// inside runs the demo in a sandbox, and returns its exit status.
func inside(bonded bool) int {
	missing, err := lab.Bonding.Missing()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		return 1
	}
	if bonded && len(missing) > 0 {
		return statusNoBonding
	}
	if !perform(func(s *stage) { showNodes(lab.New(s), bonded) }) || !perform(func(s *stage) { showPods(lab.New(s)) }) {
		return 1
	}
	fmt.Println("\nThe labs are gone: they lived in namespaces that ended with them.")
	return 0
}

func showNodes(l *lab.Lab, bonded bool) {
	fmt.Printf("Five hosts share the network %s, and each runs a real agent. The planted faults:\n\n", lab.DataNetwork)
	l.Plain(1, 2, 3, 4)
	l.Node(1).ServeTCP(6443)

	l.Node(3).Port("eth0").ToHost().Drop(lab.From(lab.Data(1)), lab.TCP(10250))
	fmt.Println("  - The switch drops what n1 sends to port 10250 of n3. The other way works.")

	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	fmt.Println("  - n2's own firewall drops port 6443.")

	if bonded {
		l.Bonded(5, lab.LACP())
		l.Node(5).Port("eth1").FromHost().Drop(lab.IPv4)
		fmt.Println("  - n5 has an LACP bond whose slave eth1 loses every IP packet it sends. Link and LACP look sound.")
	} else {
		l.Plain(5)
	}

	flags := []string{"--port", "6443/tcp,10250/tcp", "--network", lab.DataNetwork}
	fmt.Printf("\n$ probemeshctl matrix --token-file operator.token --mesh %s %s\n\n", l.Seed, strings.Join(flags, " "))
	result := l.StartMesh().Run("matrix", flags...)
	fmt.Print(result.Stdout, result.Stderr)
	result.WantStatus(command.StatusFail)
}

const podSpec = `version: 1
networks: [` + lab.DataNetwork + `]
podRanges: [` + lab.PodNetwork + `]
profiles: [flannel]
`

func showPods(l *lab.Lab) {
	fmt.Print("\nIn a second lab, three nodes have a pod each, with VXLAN between them as flannel has. The planted fault:\n\n")
	l.Plain(1, 2, 3)
	l.BridgedPods(1, 2, 3)

	l.Node(2).Sysctl("net.ipv4.ip_forward", "0")
	fmt.Println("  - n2 does not forward packets. The nodes reach each other, and its pod is cut off.")

	fmt.Printf("\n$ cat pods.yaml\n%s", podSpec)
	fmt.Printf("$ probemeshctl check --token-file operator.token --mesh %s -f pods.yaml\n\n", l.Seed)
	l.WriteFile("pods.yaml", podSpec)
	result := l.StartMesh("--state", "joined").Run("check", "-f", "pods.yaml")
	fmt.Print(result.Stdout, result.Stderr)
	result.WantStatus(command.StatusFail).WantOutput("forwarding-off")
}
