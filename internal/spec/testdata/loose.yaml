# full.yaml as someone else would write it.
---
Version: "1"
Networks:
  - CIDR: 192.0.2.7/24
  - {Name: Storage, cidr: 198.51.100.0/24, roles: OSD, MTU: "9000"}
VIPs: 192.0.2.100
exclude: 203.0.113.0/25, 192.0.2.99
podranges: 2001:DB8:1:0::/48
serviceRanges: 203.0.113.128/25
profiles: Flannel, flannel,
nodes:
  - name: cp1
    roles: Control-Plane, OSD
    state: JOINED
    address: 192.0.2.1,2001:DB8::1
    mac: 00-00-5E-00-53-01
  - name: w1
    roles:
roles: {name: ETCD, otherwise: "control-plane, ALL", required: Yes}
rules:
  - from: All
    to: Joined + Control-Plane
    ports: tcp/6443, UDP/53
    expect: Serving
    purpose: >
      API
      server
  - <<: {to: osd, expect: open}
    from: osd, w1
    ports: 6800-7300
    network: STORAGE
endpoints:
  - {from: w1, URL: "HTTPS://API.example:6443/readyz", CA: ./ca.pem}
  - url: tcp://registry.example:5000/
limits: {latency: 0.1 s, loss: 0.5 %, clockskew: 2000ms}
waivers:
  code: Firewall-Block
  node: w1
  interface: eth0
  ports: udp/53
  reason: closed until May, by design
