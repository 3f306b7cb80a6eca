apiVersion: v1
baseDomain: example.com
metadata: {name: demo}
networking:
  machineNetwork: [{cidr: 192.0.2.0/24}, {cidr: "2001:db8::/64"}]
  clusterNetwork: [{cidr: "2001:db8:1::/48", hostPrefix: 64}]
  serviceNetwork: ["2001:db8:2::/112"]
platform:
  baremetal:
    apiVIP: 192.0.2.100
    apiVIPs: [192.0.2.100, "2001:db8::100"]
    ingressVIPs: [192.0.2.101]
    provisioningNetworkCIDR: 203.0.113.0/24
    hosts:
    - name: cp1
      role: master
      bmc: {address: "ipmi://198.51.100.1", username: PLANTED, password: PLANTED}
      bootMACAddress: 00:00:5E:00:53:01
      networkConfig:
        interfaces:
        - {name: eno1, type: ethernet, ipv4: {enabled: true, address: [{ip: 203.0.113.1}]}}
        - {name: eno2, type: ethernet, ipv4: {enabled: true, address: [{ip: 192.0.2.1}]}}
    - {name: w1, role: worker, bootMACAddress: PLANTED}
pullSecret: '{"auths": {"example.com": {"auth": "PLANTED"}}}'
sshKey: ssh-ed25519 PLANTED
