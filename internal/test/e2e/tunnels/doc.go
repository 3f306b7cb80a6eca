// Package tunnels tests, on the real programs, the probes of VXLAN, Geneve, IP-in-IP, ESP and VRRP:
// what they find, and that live tunnels and routers take no notice of them.
package tunnels
