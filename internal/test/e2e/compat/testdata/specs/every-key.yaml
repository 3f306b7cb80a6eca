version: 1
description: Every key, choice and kind of port of version 1
source: https://docs.example/ports
networks:
  - 192.0.2.0/24
  - {name: storage, cidr: 198.51.100.0/24, roles: [osd], mtu: 9000}
vips: [192.0.2.100]
exclude: [203.0.113.0/25, 192.0.2.99]
podRanges: [2001:db8:1::/48]
serviceRanges: [203.0.113.128/25]
profiles: [flannel]
nodes:
  - name: cp1
    roles: [control-plane, osd]
    state: joined
    address: [192.0.2.1, 2001:db8::1]
    mac: 00:00:5e:00:53:01
    zone: rack-a
  - {name: w1, state: candidate}
  - w2
roles:
  - {name: etcd, otherwise: [control-plane, all], required: true}
rules:
  - {from: all, to: joined+control-plane, ports: [6443/tls], expect: serving, purpose: API server, ca: ca.pem}
  - {from: [osd, w1], to: osd, ports: [6800-7300/tcp], network: storage, expect: open}
  - {from: all, to: all, ports: [22, 53/udp, 8080/http, 8472/vxlan, 6081/geneve, icmp, ipip, esp, vrrp]}
  - {from: candidate, to: etcd, ports: [2380], expect: blocked}
  - {from: joined, to: cp1, ports: [22623], expect: either}
endpoints:
  - {from: w1, url: "https://api.example:6443/readyz", ca: ca.pem}
  - tcp://registry.example:5000
limits: {latency: 100ms, loss: 0.5%, clockSkew: 2s}
waivers:
  - {code: firewall-block, node: w1, interface: eth0, ports: [53/udp], reason: closed by design}
