apiVersion: v1beta1
kind: AgentConfig
metadata: {name: demo}
rendezvousIP: 192.0.2.1
hosts:
- hostname: cp1
  interfaces:
  - {name: eno1, macAddress: "00:00:5e:00:53:01"}
  - {name: eno2, macAddress: "00:00:5e:00:53:02"}
  networkConfig:
    interfaces:
    - name: bond0
      type: bond
      mac-address: "00:00:5e:00:53:01"
      link-aggregation: {mode: 802.3ad, port: [eno1, eno2]}
      ipv4: {enabled: false, address: [{ip: 203.0.113.1}]}
    - name: bond0.7
      type: vlan
      vlan: {base-iface: bond0, id: 7}
      802.1x: {private-key-password: PLANTED}
      ipv4: {enabled: true, address: [{ip: 192.0.2.1, prefix-length: 24}]}
    - {name: eno3, type: ethernet, state: down, ipv4: {enabled: true, address: [{ip: 203.0.113.9}]}}
    routes: {config: [{destination: 0.0.0.0/0, next-hop-address: 192.0.2.254}]}
- hostname: w1
  role: worker
  interfaces: [{name: eno1, macAddress: "00:00:5e:00:53:11"}]
  networkConfig:
    interfaces:
    - name: eno1
      ipv4: {enabled: true, dhcp: true, address: [{ip: 192.0.2.2}]}
      ipv6: {enabled: true, dhcp: false, address: [{ip: "2001:db8::2"}]}
- interfaces: [{name: eno1, macAddress: "00:00:5e:00:53:21"}]
- role: worker
